---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: messagequeuetriggers.gitfn.dev
spec:
  group: gitfn.dev
  names:
    categories:
    - gitfn
    kind: MessageQueueTrigger
    listKind: MessageQueueTriggerList
    plural: messagequeuetriggers
    shortNames:
    - mqtrigger
    singular: messagequeuetrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.topic
      name: Topic
      type: string
    - jsonPath: .spec.functionRef.name
      name: Function
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: MessageQueueTrigger calls a function with each message of a topic,
          at least once.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: MessageQueueTriggerSpec describes a MessageQueueTrigger.
            properties:
              broker:
                description: 'Broker is where the topics are. Default: gitfn''s own.'
                properties:
                  group:
                    description: |-
                      Group is the consumer group of Kafka or Redis, or the durable consumer of NATS. Default: one
                      named after the trigger.
                    type: string
                  list:
                    description: List says that the topics on Redis are lists, not
                      streams.
                    type: boolean
                  secretRef:
                    description: SecretRef names a Secret with credentials and certificates.
                    properties:
                      name:
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  servers:
                    description: |-
                      Servers lists addresses, as HOST:PORT or, but for Kafka, as URLs. For RabbitMQ and Redis, the Secret's url can
                      take its place.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  stream:
                    description: 'Stream is the JetStream stream. Default: the one
                      that has the topic.'
                    type: string
                  tls:
                    description: TLS encrypts the connection. A Secret with ca.crt
                      or tls.crt implies it.
                    type: boolean
                  type:
                    description: Type is the kind of broker.
                    enum:
                    - nats
                    - kafka
                    - rabbitmq
                    - redis
                    type: string
                required:
                - type
                type: object
              concurrency:
                description: Concurrency is the most messages that one replica has
                  in flight. With 1, order is kept. Default 10.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              contentType:
                description: 'ContentType is the Content-Type of the calls. Default:
                  the message''s own, else application/json.'
                type: string
              errorTopic:
                description: ErrorTopic gets the messages that have used up their
                  retries. Without it they are kept as failed work.
                type: string
              functionRef:
                description: FunctionRef is the target, in the trigger's namespace.
                properties:
                  name:
                    description: Name is a Function. By itself, it follows the function's
                      latest version.
                    minLength: 1
                    type: string
                  revision:
                    description: Revision pins the function to what it was at a commit's
                      hash or a tag. A branch is refused, as it moves.
                    minLength: 1
                    type: string
                  version:
                    description: Version pins the function to one of its FunctionVersions,
                      as in the Function's status.version.
                    minLength: 1
                    type: string
                  weights:
                    additionalProperties:
                      format: int32
                      type: integer
                    description: |-
                      Weights shares the calls among the latest versions of up to 100 Functions, in proportion, instead of name. A
                      weight can be 0, but not all.
                    maxProperties: 100
                    minProperties: 1
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set one of name and weights
                  rule: has(self.name) != has(self.weights)
                - message: set revision or version, not both
                  rule: '!(has(self.revision) && has(self.version))'
                - message: revision and version go with name
                  rule: has(self.name) || !(has(self.revision) || has(self.version))
              responseTopic:
                description: ResponseTopic gets the function's answers.
                type: string
              retries:
                description: Retries is how often a message that the function fails
                  is tried again. Default 0.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              startAt:
                description: |-
                  StartAt is where a trigger that has no position yet begins: at the oldest message that is kept, or at the next
                  to come. Default Earliest.
                enum:
                - Earliest
                - Latest
                type: string
              topic:
                description: |-
                  Topic is a Kafka topic, a NATS subject, a RabbitMQ queue or a Redis key, of up to 249 bytes. On NATS and gitfn's
                  own broker, `*` matches one word and a final `>` the rest.
                minLength: 1
                type: string
            required:
            - functionRef
            - topic
            type: object
          status:
            description: TriggerStatus is the part of a status that every trigger
              has.
            properties:
              conditions:
                description: Conditions holds Ready, whose message says why an object
                  does not work.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              pin:
                description: Pin is set once a pinned functionRef has resolved.
                properties:
                  commit:
                    description: Commit is the full hash of a commit that has that
                      version, if one is known.
                    type: string
                  function:
                    description: Function is the reference's name.
                    type: string
                  revision:
                    description: Revision is the reference's own, as written. It is
                      empty for a pin to a version.
                    type: string
                  version:
                    description: Version names the FunctionVersion.
                    type: string
                required:
                - function
                - version
                type: object
              problem:
                description: Problem says why events do not get through just now.
                  Ready repeats it.
                type: string
              started:
                description: Started is the last generation of a loose watch or queue
                  trigger that has been tried.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
