package buffer

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
)

func (t *Topic) group() string { return "cdcd-" + t.name }

// Share divides the partitions among the appliers of a consumer group, and runs work
// for those given to this one, anew after each rebalance. The group only spreads the
// load: offsets are stored with the rows, and PostgreSQL does the fencing.
func (t *Topic) Share(ctx context.Context, work func(ctx context.Context, lanes []int) error) error {
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{ID: t.group(), Brokers: t.config.Brokers, Topics: []string{t.name},
		Dialer:            &kafka.Dialer{ClientID: "cdcd", Timeout: 5 * time.Second, TLS: t.transport.TLS, SASLMechanism: t.transport.SASL},
		HeartbeatInterval: 500 * time.Millisecond, SessionTimeout: 6 * time.Second, RebalanceTimeout: 6 * time.Second, JoinGroupBackoff: 500 * time.Millisecond})
	if err != nil {
		return t.explain(err)
	}
	defer func() {
		left := make(chan error, 1)
		go func() { left <- group.Close() }()
		select { // leaving spares the others a timeout, but is not worth a slow shutdown
		case <-left:
		case <-time.After(2 * time.Second):
		}
	}()
	for {
		generation, err := group.Next(ctx)
		if errors.Is(err, kafka.RebalanceInProgress) || errors.Is(err, kafka.GroupCoordinatorNotAvailable) || errors.Is(err, kafka.NotCoordinatorForGroup) {
			continue
		} else if err != nil {
			return t.explain(err)
		}
		var lanes []int
		for _, assigned := range generation.Assignments[t.name] {
			lanes = append(lanes, assigned.ID)
		}
		ended := make(chan error, 1)
		generation.Start(func(turn context.Context) {
			both, cancel := context.WithCancel(ctx)
			defer context.AfterFunc(turn, cancel)()
			err := work(both, lanes)
			if err == nil {
				<-both.Done()
			}
			if both.Err() != nil {
				err = ctx.Err()
			}
			cancel()
			ended <- err
		})
		if err := <-ended; err != nil {
			return err
		}
	}
}
