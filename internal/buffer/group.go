package buffer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
)

func (t *Topic) group() string { return "cdcd-" + t.name }

// Share divides the partitions among the appliers of a consumer group, and runs work
// for those given to this one, anew after each rebalance. The group only spreads the
// load: offsets are stored with the rows, and PostgreSQL does the fencing. turn is the
// place of the topic among the pipeline's.
func (t *Topic) Share(ctx context.Context, turn int, work func(ctx context.Context, partitions []int) error) error {
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID:      t.group(),
		Brokers: t.config.Brokers,
		Topics:  []string{t.name},
		// The second is for a group that has a member of release 0.1.0.
		GroupBalancers: []kafka.GroupBalancer{inTurn{turn * t.Partitions}, kafka.RangeGroupBalancer{}},
		Dialer: &kafka.Dialer{
			ClientID:      "cdcd",
			Timeout:       5 * time.Second,
			TLS:           t.transport.TLS,
			SASLMechanism: t.transport.SASL,
		},
		HeartbeatInterval: 500 * time.Millisecond,
		SessionTimeout:    6 * time.Second,
		RebalanceTimeout:  6 * time.Second,
		JoinGroupBackoff:  500 * time.Millisecond,
	})
	if err != nil {
		return t.classifyError(err)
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
		if errors.Is(err, kafka.RebalanceInProgress) || errors.Is(err, kafka.GroupCoordinatorNotAvailable) ||
			errors.Is(err, kafka.NotCoordinatorForGroup) {
			continue
		}
		if err != nil {
			return t.classifyError(err)
		}
		var partitions []int
		for _, assigned := range generation.Assignments[t.name] {
			partitions = append(partitions, assigned.ID)
		}
		ended := make(chan error, 1)
		generation.Start(func(untilRebalance context.Context) {
			working, cancel := context.WithCancel(ctx)
			defer context.AfterFunc(untilRebalance, cancel)()
			err := work(working, partitions)
			if err == nil { // returning now would end the generation, and start a rebalance
				<-working.Done()
			}
			if working.Err() != nil { // a rebalance is no error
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

// processID puts a process in the same place among the members of every topic's group.
var processID = rand.Text()

// inTurn deals a topic's partitions to the members, from the one after that which got the last of the topic before.
// Each topic has a group of its own, so that trouble with one holds up no other. The usual balancers would give the
// first member the first partition of them all.
type inTurn struct{ dealt int }

func (inTurn) ProtocolName() string { return "cdcd-in-turn" }

func (inTurn) UserData() ([]byte, error) { return []byte(processID), nil }

func (b inTurn) AssignGroups(members []kafka.GroupMember, partitions []kafka.Partition) kafka.GroupMemberAssignments {
	members = slices.SortedFunc(slices.Values(members), func(x, y kafka.GroupMember) int {
		return bytes.Compare(x.UserData, y.UserData)
	})
	assignments := kafka.GroupMemberAssignments{}
	for _, member := range members {
		assignments[member.ID] = map[string][]int{}
	}
	for _, partition := range partitions {
		own := assignments[members[(b.dealt+partition.ID)%len(members)].ID]
		own[partition.Topic] = append(own[partition.Topic], partition.ID)
	}
	return assignments
}
