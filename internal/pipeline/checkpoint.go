package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// The sink stores capture's state and Kafka's marks without looking inside. Here they are put together.

// DecodeMark reads a stored mark. One that is absent is the topic's beginning.
func DecodeMark(stored json.RawMessage) (mark buffer.Mark) {
	_ = json.Unmarshal(stored, &mark) // only an absent one fails
	return mark
}

func encodeMark(mark buffer.Mark) json.RawMessage {
	text, _ := json.Marshal(mark) // plain data always marshals
	return text
}

// ranDirect reports whether a lane was last written without Kafka.
func ranDirect(lane catalog.Lane) bool { return lane.Mark == nil && len(lane.State) > 0 }

// Reached reports whether the sink holds everything up to a goal.
func Reached(ctx context.Context, conn *pg.Conn, branch catalog.Branch, goal *capture.Goal) (bool, error) {
	lanes, err := branch.ConsistentLanes(ctx, conn)
	if err != nil {
		return false, err
	}
	for _, lane := range lanes {
		if reached, err := goal.Reached(ctx, lane.State); !reached || err != nil {
			return false, err
		}
	}
	atWork, err := branch.AnyAtWork(ctx, conn.Autocommit())
	return len(lanes) > 0 && !atWork, err
}

// joinLanes is JoinLanes for lanes that are about to be replaced.
func (b *branch) joinLanes(ctx context.Context, conn *pg.Conn) ([]catalog.Lane, change.State, error) {
	if err := b.catalog.EndAllRetries(ctx, conn); err != nil {
		return nil, nil, err
	}
	return JoinLanes(ctx, conn, b.config(), b.catalog)
}

// JoinLanes returns a branch's lanes, and one state from which capture can give the sink all that it lacks.
func JoinLanes(
	ctx context.Context, conn *pg.Conn, cfg *config.Config, branch catalog.Branch,
) ([]catalog.Lane, change.State, error) {
	lanes, err := branch.ConsistentLanes(ctx, conn)
	if err != nil || len(lanes) == 0 {
		return nil, change.State{}, err
	}
	slices.SortStableFunc(lanes, func(a, b catalog.Lane) int {
		return cmp.Compare(DecodeMark(a.Mark).Batch, DecodeMark(b.Mark).Batch)
	})
	var numbers []int
	var states []change.State
	for _, lane := range lanes {
		numbers, states = append(numbers, lane.Number), append(states, lane.State)
	}
	state, err := capture.Join(numbers, states)
	if err != nil {
		return nil, nil, err
	}

	// The state says nothing of where a feed is that has fallen behind its lane, so that one is read again.
	stragglers, err := branch.Stragglers(ctx, conn.Autocommit())
	if err != nil {
		return nil, nil, err
	}
	since := map[change.FeedID]capture.Doubt{}
	for _, straggler := range stragglers {
		since[straggler.Name] = capture.Doubt{FirstDay: straggler.FirstOpen, Unloaded: straggler.FirstOpen == 0}
	}
	changed, err := capture.Reread(cfg, state, since, "its changes in Kafka were never applied")
	state.Update(changed)
	return lanes, state, err
}
