package buffer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Topic is a pipeline's topic. It is safe for concurrent use.
type Topic struct {
	name, pipeline string
	config         *config.Kafka
	client         *kafka.Client
	transport      *kafka.Transport
	quota          *quota
	// Partitions is how many the topic has. Each is one lane.
	Partitions int
	// Retention is how long the broker keeps records; 0 is for ever.
	Retention time.Duration
	// recordSize is the most bytes of one record.
	recordSize int
}

// Dial prepares to talk to the brokers.
func Dial(cfg *config.Config) (t *Topic, err error) {
	k := cfg.Kafka
	transport := &kafka.Transport{
		ClientID:       "cdcd",
		DialTimeout:    5 * time.Second,
		MetadataTTL:    2 * time.Second,
		MetadataTopics: []string{k.Topic},
	}
	if k.TLS != nil {
		if transport.TLS, err = k.TLS.Load(); err != nil {
			return nil, config.Errorf("kafka.tls: %w", err)
		}
	}
	if k.SASL != nil {
		if transport.SASL, err = saslMechanism(k.SASL); err != nil {
			return nil, config.Errorf("kafka.sasl: the user or password has a character that SCRAM forbids")
		}
	}
	t = &Topic{name: k.Topic, pipeline: cfg.Name, config: k, transport: transport, quota: &quota{transport: transport}}
	t.client = &kafka.Client{Addr: kafka.TCP(k.Brokers...), Transport: t.quota, Timeout: 20 * time.Second}
	return t, nil
}

func saslMechanism(login *config.SASL) (sasl.Mechanism, error) {
	switch login.Mechanism {
	case "scram-sha-256":
		return scram.Mechanism(scram.SHA256, login.User, login.Password)
	case "scram-sha-512":
		return scram.Mechanism(scram.SHA512, login.User, login.Password)
	default:
		return plain.Mechanism{Username: login.User, Password: login.Password}, nil
	}
}

// Open finds the topic, or creates it, and checks that its settings do not let it lose records unnoticed.
func Open(ctx context.Context, cfg *config.Config) (*Topic, error) {
	t, err := Dial(cfg)
	if err != nil {
		return nil, err
	}
	if err := t.ensure(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// ensure describes the topic. If it is missing, ensure creates it and waits until it has a leader.
func (t *Topic) ensure(ctx context.Context) error {
	found, brokers, err := t.Describe(ctx)
	if err != nil || found {
		return err
	}
	if err := t.create(ctx, brokers); err != nil {
		return err
	}
	for tries := 0; ; tries++ {
		found, _, err := t.Describe(ctx)
		if err != nil || found {
			return err
		}
		if tries > 50 {
			return fmt.Errorf("kafka: topic %s has no leader yet", t.name)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// Close ends the connections.
func (t *Topic) Close() { t.transport.CloseIdleConnections() }

// Describe learns the topic's settings, if it exists, and the number of brokers.
func (t *Topic) Describe(ctx context.Context) (found bool, brokers int, err error) {
	meta, err := t.client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{t.name}})
	if err != nil {
		return false, 0, t.classifyError(err)
	}
	err = meta.Topics[0].Error
	if errors.Is(err, kafka.UnknownTopicOrPartition) || errors.Is(err, kafka.LeaderNotAvailable) {
		return false, len(meta.Brokers), nil
	}
	if err != nil {
		return false, 0, t.classifyError(err)
	}
	t.Partitions = len(meta.Topics[0].Partitions)
	described, err := t.client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{
		Resources: []kafka.DescribeConfigRequestResource{{
			ResourceType: kafka.ResourceTypeTopic,
			ResourceName: t.name,
			ConfigNames:  []string{"cleanup.policy", "max.message.bytes", "retention.ms"},
		}},
	})
	if err == nil {
		err = described.Resources[0].Error
	}
	if err != nil {
		return false, 0, t.classifyError(err)
	}
	t.recordSize = maxRecord
	for _, entry := range described.Resources[0].ConfigEntries {
		n, _ := strconv.Atoi(entry.ConfigValue)
		switch entry.ConfigName {
		case "max.message.bytes":
			t.recordSize = min(maxRecord, max(n-recordOverhead, 2*headerSize))
		case "retention.ms":
			t.Retention = time.Duration(max(n, 0)) * time.Millisecond
		case "cleanup.policy":
			if strings.Contains(entry.ConfigValue, "compact") {
				return true, 0, change.Refuse("kafka: topic %s is compacted, which drops changes; "+
					"run kafka-configs.sh --alter --topic %[1]s --add-config cleanup.policy=delete, and start cdcd again", t.name)
			}
		}
	}
	return true, len(meta.Brokers), t.checkOwner(ctx)
}

// checkOwner refuses a topic that has records, but none of cdcd's at either end of any partition.
func (t *Topic) checkOwner(ctx context.Context) error {
	used := false
	for partition := range t.Partitions {
		low, high, err := t.Bounds(ctx, partition)
		switch {
		case errors.Is(err, kafka.NotLeaderForPartition), errors.Is(err, kafka.UnknownTopicOrPartition):
			continue // it is still being created
		case err != nil:
			return err
		case low == high:
			continue
		}
		used = true
		for _, offset := range []int64{high - 1, low} {
			records, _, err := t.fetch(ctx, partition, offset)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(records, func(r record) bool { return bytes.HasPrefix(r.value, []byte(magic)) }) {
				return nil
			}
		}
	}
	if used {
		return notOurs{change.Refuse("kafka: topic %s holds another program's records, and cdcd leaves it alone; "+
			"name a topic of cdcd's own under kafka.topic", t.name)}
	}
	return nil
}

// Advice returns the topic's settings that work, but make a loss of exactness more likely.
func (t *Topic) Advice() (advice []error) {
	if t.Retention > 0 && t.Retention < 3*24*time.Hour {
		advice = append(advice, fmt.Errorf("kafka: records are kept for %v, "+
			"so a longer outage of the sink needs the binlog; "+
			"run kafka-configs.sh --alter --topic %s --add-config retention.ms=1209600000", t.Retention, t.name))
	}
	return advice
}

const (
	// maxRecord fits the default limits of brokers and their replicas.
	maxRecord      = 900 << 10
	recordOverhead = 256
)

func (t *Topic) create(ctx context.Context, brokers int) error {
	replicas := min(3, brokers)
	topic := kafka.TopicConfig{Topic: t.name, NumPartitions: t.config.Partitions, ReplicationFactor: replicas}
	for name, value := range map[string]string{
		"cleanup.policy":                 "delete",
		"min.insync.replicas":            strconv.Itoa(max(1, replicas-1)),
		"unclean.leader.election.enable": "false",
		"retention.ms":                   strconv.FormatInt((14 * 24 * time.Hour).Milliseconds(), 10),
		"retention.bytes":                "-1",
	} {
		topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
	}
	created, err := t.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
	if err == nil && !errors.Is(created.Errors[t.name], kafka.TopicAlreadyExists) {
		err = created.Errors[t.name]
	}
	return t.classifyError(err)
}
