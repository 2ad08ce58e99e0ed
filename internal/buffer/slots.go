package buffer

import (
	"context"
	"errors"
	"strings"

	"github.com/segmentio/kafka-go"

	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Each source of a pipeline has a topic of its own, which is named after the slot of its branch.

// InSlot returns a configuration whose topic is that of a slot.
func InSlot(cfg *config.Config, slot string) *config.Config {
	if cfg.Kafka == nil || slot == "" {
		return cfg
	}
	own := *cfg
	own.Kafka = new(*cfg.Kafka)
	own.Kafka.Topic += "." + slot
	return &own
}

// Slots lists those that have a topic, as far as the account may see. Some may be another pipeline's.
func Slots(ctx context.Context, cfg *config.Config) (slots []string, err error) {
	t, err := Dial(cfg)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	t.transport.MetadataTopics = nil // all of them
	meta, err := t.client.Metadata(ctx, &kafka.MetadataRequest{})
	if err != nil {
		return nil, t.classifyError(err)
	}
	for _, topic := range meta.Topics {
		slot, found := strings.CutPrefix(topic.Name, t.name+".")
		switch {
		case topic.Name == t.name:
			slots = append(slots, "")
		case found && config.IsSourceName(slot):
			slots = append(slots, slot)
		}
	}
	return slots, nil
}

// StateInSlot returns capture's state in a slot's topic. It is nil if there is none, or the topic is not the
// pipeline's.
func StateInSlot(ctx context.Context, cfg *config.Config, slot string) (change.State, error) {
	t, err := Dial(InSlot(cfg, slot))
	if err != nil {
		return nil, err
	}
	defer t.Close()
	var tail *Tail
	found, _, err := t.Describe(ctx)
	if found && err == nil {
		tail, err = t.Tail(ctx)
	}
	switch {
	case errors.As(err, new(notOurs)):
		return nil, nil
	case tail == nil:
		return nil, err
	}
	return tail.State, nil
}

// notOurs is the refusal of a topic that something else writes to.
type notOurs struct{ error }

func (e notOurs) Unwrap() error { return e.error }
