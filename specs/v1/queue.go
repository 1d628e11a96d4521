package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MessageQueueTrigger calls a function with each message of a topic, at least once.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=gitfn,shortName=mqtrigger
// +kubebuilder:printcolumn:name="Topic",type=string,JSONPath=`.spec.topic`
// +kubebuilder:printcolumn:name="Function",type=string,JSONPath=`.spec.functionRef.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type MessageQueueTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec MessageQueueTriggerSpec `json:"spec"`
	// +optional
	Status TriggerStatus `json:"status,omitzero"`
}

// MessageQueueTriggerList is a list of MessageQueueTrigger objects.
// +kubebuilder:object:root=true
type MessageQueueTriggerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []MessageQueueTrigger `json:"items"`
}

// MessageQueueTriggerSpec describes a MessageQueueTrigger.
type MessageQueueTriggerSpec struct {
	// FunctionRef is the target, in the trigger's namespace.
	FunctionRef FunctionReference `json:"functionRef"`
	// Topic is a Kafka topic, a NATS subject, a RabbitMQ queue or a Redis key, of up to 249 bytes. On NATS and gitfn's
	// own broker, `*` matches one word and a final `>` the rest.
	// +kubebuilder:validation:MinLength=1
	Topic string `json:"topic"`
	// ResponseTopic gets the function's answers.
	// +optional
	ResponseTopic string `json:"responseTopic,omitempty"`
	// ErrorTopic gets the messages that have used up their retries. Without it they are kept as failed work.
	// +optional
	ErrorTopic string `json:"errorTopic,omitempty"`
	// Retries is how often a message that the function fails is tried again. Default 0.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	Retries int32 `json:"retries,omitempty"`
	// ContentType is the Content-Type of the calls. Default: the message's own, else application/json.
	// +optional
	ContentType string `json:"contentType,omitempty"`
	// Concurrency is the most messages that one replica has in flight. With 1, order is kept. Default 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Concurrency *int32 `json:"concurrency,omitempty"`
	// StartAt is where a trigger that has no position yet begins: at the oldest message that is kept, or at the next
	// to come. Default Earliest.
	// +optional
	StartAt StartAt `json:"startAt,omitempty"`
	// Broker is where the topics are. Default: gitfn's own.
	// +optional
	Broker *Broker `json:"broker,omitempty"`
}

// StartAt names an end of a topic.
// +kubebuilder:validation:Enum=Earliest;Latest
type StartAt string

// The ends of a topic.
const (
	Earliest StartAt = "Earliest"
	Latest   StartAt = "Latest"
)

// Broker says how to reach a message broker.
type Broker struct {
	// Type is the kind of broker.
	Type BrokerType `json:"type"`
	// Servers lists addresses, as HOST:PORT or, but for Kafka, as URLs. For RabbitMQ and Redis, the Secret's url can
	// take its place.
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Servers []string `json:"servers,omitempty"`
	// TLS encrypts the connection. A Secret with ca.crt or tls.crt implies it.
	// +optional
	TLS bool `json:"tls,omitempty"`
	// SecretRef names a Secret with credentials and certificates.
	// +optional
	SecretRef *SecretReference `json:"secretRef,omitempty"`
	// Group is the consumer group of Kafka or Redis, or the durable consumer of NATS. Default: one
	// named after the trigger.
	// +optional
	Group string `json:"group,omitempty"`
	// Stream is the JetStream stream. Default: the one that has the topic.
	// +optional
	Stream string `json:"stream,omitempty"`
	// List says that the topics on Redis are lists, not streams.
	// +optional
	List bool `json:"list,omitempty"`
}

// BrokerType names a kind of broker.
// +kubebuilder:validation:Enum=nats;kafka;rabbitmq;redis
type BrokerType string

// The kinds of broker.
const (
	NATS     BrokerType = "nats"
	Kafka    BrokerType = "kafka"
	RabbitMQ BrokerType = "rabbitmq"
	Redis    BrokerType = "redis"
)

// HasURL says whether one URL usually holds both such a broker's address and its login.
func (t BrokerType) HasURL() bool { return t == RabbitMQ || t == Redis }
