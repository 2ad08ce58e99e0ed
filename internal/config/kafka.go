package config

import (
	"fmt"
	"regexp"
)

// Kafka is the optional replay buffer.
type Kafka struct {
	Brokers []string `yaml:"brokers"`
	Topic   string   `yaml:"topic"`
	// Partitions applies when cdcd creates the topic.
	Partitions int   `yaml:"partitions"`
	TLS        *TLS  `yaml:"tls"`
	SASL       *SASL `yaml:"sasl"`
}

// SASL is how to log in to the brokers.
type SASL struct {
	Mechanism    string `yaml:"mechanism"`
	User         string `yaml:"user"`
	Password     string `yaml:"password"`
	PasswordFile string `yaml:"password_file"`
}

var topicName = regexp.MustCompile(`^[\w.-]{1,240}$`)

const maxPartitions = 64

// maxTopicWithSources leaves room, within Kafka's 249 characters, for the name of a source.
const maxTopicWithSources = 200

func (k *Kafka) validate(d *document, c *Config) {
	if len(k.Brokers) == 0 {
		d.fault("kafka.brokers", "is required; write it as in [kafka:9092]")
	}
	for i, broker := range k.Brokers {
		d.address(fmt.Sprintf("kafka.brokers[%d]", i), broker, "kafka:9092")
	}
	if k.Topic == "" {
		k.Topic = "cdcd-" + c.Name
	}
	if !topicName.MatchString(k.Topic) {
		d.fault("kafka.topic", "use up to 240 letters, digits, dots, dashes and underscores")
	}
	if c.Sources != nil && len(k.Topic) > maxTopicWithSources {
		d.fault("kafka.topic", "use up to %d characters, since each source's name is added to it", maxTopicWithSources)
	}
	if k.Partitions == 0 {
		k.Partitions = 1
	}
	if k.Partitions < 1 || k.Partitions > maxPartitions {
		d.fault("kafka.partitions", "must be 1 to %d", maxPartitions)
	}
	if s := k.SASL; s != nil {
		d.choice("kafka.sasl.mechanism", &s.Mechanism, "plain", "scram-sha-256", "scram-sha-512")
		d.secret("kafka.sasl", &s.Password, s.PasswordFile)
		if s.User == "" {
			d.fault("kafka.sasl.user", "is required")
		}
	}
}
