package buffer

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"cdcd/internal/change"
)

// classifyError turns an error that retrying cannot cure into a refusal that names the fix. It only labels the others.
func (t *Topic) classifyError(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kafka.SASLAuthenticationFailed), errors.Is(err, kafka.UnsupportedSASLMechanism):
		return change.Refuse("kafka: %w; check the sasl block", err)
	case errors.Is(err, kafka.TopicAuthorizationFailed), errors.Is(err, kafka.ClusterAuthorizationFailed),
		errors.Is(err, kafka.GroupAuthorizationFailed):
		return change.Refuse("kafka: %w; allow Create, Describe, DescribeConfigs, Read and Write on topic %s, "+
			"and Read on group %s", err, t.name, t.group())
	case untrusted:
		return change.Refuse("kafka: %w; check the tls block", err)
	}
	return fmt.Errorf("kafka: %w", err)
}

// ReseedAdvice tells the user what to do about a topic that cannot be continued.
const ReseedAdvice = "run cdcd run --reseed (or apply --reseed) once: " +
	"it starts a new stream from the position in PostgreSQL, " +
	"replays what the binlog still has, and records any lost days in cdcd.gaps"

// broken refuses a partition that cannot be continued.
func (t *Topic) broken(partition int, format string, args ...any) error {
	cause := fmt.Sprintf(format, args...)
	return change.Refuse("kafka: topic %s, partition %d: %s; %s", t.name, partition, cause, ReseedAdvice)
}

// ownedBy refuses a topic that another pipeline writes to.
func (t *Topic) ownedBy(pipeline string) error {
	return notOurs{change.Refuse(
		"kafka: topic %s belongs to the pipeline %q, not %q; give each pipeline a topic of its own",
		t.name, pipeline, t.pipeline)}
}

// ErrExpired is wrapped by the error for an offset that retention has passed.
var ErrExpired = errors.New("expired before they were applied")

// ErrFenced says that another capture has claimed the topic.
var ErrFenced = errors.New("kafka: another capture has taken over")
