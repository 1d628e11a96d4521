---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: channels.gitfn.dev
spec:
  group: gitfn.dev
  names:
    categories:
    - gitfn
    kind: Channel
    listKind: ChannelList
    plural: channels
    singular: channel
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.repository.name
      name: Repository
      type: string
    - jsonPath: .spec.sequence
      name: Sequence
      type: integer
    - jsonPath: .spec.serving[0].revision
      name: Revision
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
        description: |-
          Channel says which Release serves. One write to it is a deployment. Only gitfn
          writes it. It is Ready once a Release serves.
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
            description: ChannelSpec holds a Channel.
            properties:
              ancestry:
                description: Ancestry is the history of the last commit that was deployed.
                properties:
                  commits:
                    description: Commits holds the short hashes of the commit and
                      of its nearest ancestors, nearest first.
                    items:
                      type: string
                    type: array
                  horizon:
                    description: Horizon is set if there are more ancestors. None
                      of those was committed later than this.
                    format: date-time
                    type: string
                  setting:
                    description: Setting is the Repository's branch or tag at the
                      time, if it had one.
                    type: string
                type: object
              canaryWeight:
                description: CanaryWeight is the percentage of the requests that the
                  candidate takes already.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              candidate:
                description: Candidate is the Release that is being prepared.
                properties:
                  name:
                    type: string
                  revision:
                    description: Revision is the Release's commit.
                    type: string
                required:
                - name
                - revision
                type: object
              followed:
                description: Followed is the ref that production follows.
                properties:
                  head:
                    description: Head is the ref that the source's HEAD named, if
                      that is known.
                    type: string
                  ref:
                    description: Ref is a full name, such as refs/heads/main.
                    type: string
                  source:
                    description: Source is a digest of the source's URL.
                    type: string
                required:
                - ref
                - source
                type: object
              preview:
                description: ChannelPreview marks a Channel as a preview's. Its objects
                  are not mirrored, and own no name or route.
                properties:
                  branch:
                    type: string
                  host:
                    description: Host is where all its public routes answer, whatever
                      host they name.
                    type: string
                  secrets:
                    description: Secrets is as in Previews.
                    type: boolean
                  triggers:
                    description: Triggers is as in Previews.
                    type: boolean
                required:
                - branch
                - host
                type: object
              replaced:
                description: Replaced holds the Releases that served before, newest
                  first.
                items:
                  description: ReplacedRelease is a Release that served before.
                  properties:
                    failure:
                      description: Failure says why it failed as a canary. It is not
                        tried again unasked.
                      type: string
                    name:
                      type: string
                    revision:
                      description: Revision is the Release's commit.
                      type: string
                    rolledBack:
                      description: RolledBack says that a person or a failed canary
                        ended it, and not a newer commit.
                      type: boolean
                    since:
                      description: Since is when it began to serve. It is nil for
                        a canary that never got all the traffic.
                      format: date-time
                      type: string
                    until:
                      description: Until is when its instances go and calls can no
                        longer ask for it.
                      format: date-time
                      type: string
                    wentBackFrom:
                      description: WentBackFrom is as it was in the Channel while
                        the Release served.
                      type: string
                  required:
                  - name
                  - revision
                  - until
                  type: object
                type: array
              repository:
                description: Repository is the Channel's owner.
                properties:
                  deleted:
                    description: Deleted says that the Repository has gone, and has
                      left the Channel serving.
                    type: boolean
                  deletionPolicy:
                    description: DeletionPolicy says what becomes of a deleted Repository's
                      functions.
                    enum:
                    - Delete
                    - Orphan
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  previewDomain:
                    description: PreviewDomain is set while the Repository has previews
                      turned on.
                    type: string
                  source:
                    description: Source identifies the URL, branch or tag, path and
                      vars, for adoption.
                    type: string
                required:
                - name
                - namespace
                - source
                type: object
              sequence:
                description: Sequence rises whenever what serves changes.
                format: int64
                type: integer
              serving:
                description: Serving holds the Release that takes the traffic.
                items:
                  description: ReleaseReference names a Release.
                  properties:
                    name:
                      type: string
                    revision:
                      description: Revision is the Release's commit.
                      type: string
                  required:
                  - name
                  - revision
                  type: object
                maxItems: 1
                type: array
              since:
                description: Since is when that Release began to serve.
                format: date-time
                type: string
              wentBackFrom:
                description: WentBackFrom is the commit that served before, if the
                  source went back from it to one of its ancestors.
                type: string
            required:
            - repository
            - sequence
            type: object
            x-kubernetes-validations:
            - message: sequence never goes back
              rule: self.sequence >= oldSelf.sequence
          status:
            description: Status is the part of a status that every kind has.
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
