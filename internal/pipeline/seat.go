package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/sink"
)

// seat begins a new stream from the sink's checkpoint, if asked to or if the pipeline last ran without Kafka.
func (p *Pipeline) seat(ctx context.Context, topic *buffer.Topic, reseed bool) error {
	s, err := sink.Open(ctx, p.Config)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.Install(ctx); err != nil {
		return err
	}
	wanted := func() (bool, error) {
		lanes, err := s.Lanes(ctx)
		if err == nil && !reseed && len(lanes) > topic.Lanes {
			return false, change.Refuse("kafka: the history was applied from %d partitions, and the topic has %d; %s", len(lanes), topic.Lanes, buffer.Recovery)
		}
		return reseed || len(lanes) > 0 && ranDirect(lanes[0]), err
	}
	if needed, err := wanted(); !needed || err != nil {
		return err
	}
	return p.lead(ctx, "apply", reseed, func(*sink.Sink) (bool, error) { return false, nil }, func(ctx context.Context) error {
		if needed, err := wanted(); !needed || err != nil {
			return err
		}
		p.Log.Info("beginning a new stream in Kafka, from the position in PostgreSQL")
		lanes, state, err := p.joinLanes(ctx, s)
		if err != nil {
			return err
		}
		tail, err := topic.Tail(ctx)
		if err != nil {
			return err
		}
		w, err := tail.Claim(ctx, state)
		if err != nil {
			return err
		}
		defer w.Close()
		var marks []json.RawMessage
		for _, mark := range w.Marks {
			marks = append(marks, storedMark(mark))
		}
		return s.Reseat(ctx, lanes, state, marks)
	})
}

func ranDirect(lane sink.Lane) bool { return lane.Mark == nil && len(lane.State) > 0 }

// joinLanes returns one state from which capture can give the sink all that it lacks.
func (p *Pipeline) joinLanes(ctx context.Context, s *sink.Sink) ([]sink.Lane, change.State, error) {
	lanes, err := s.Lanes(ctx)
	if err != nil || len(lanes) == 0 {
		return nil, change.State{}, err
	}
	slices.SortStableFunc(lanes, func(a, b sink.Lane) int { return cmp.Compare(markOf(a.Mark).Batch, markOf(b.Mark).Batch) })
	var numbers []int
	var states []change.State
	for _, lane := range lanes {
		numbers, states = append(numbers, lane.Number), append(states, lane.State)
	}
	state, err := capture.Join(numbers, states)
	if err != nil {
		return nil, nil, err
	}
	stragglers, err := s.Stragglers(ctx, -1)
	if err != nil {
		return nil, nil, err
	}
	since := map[string]change.Period{}
	for _, t := range stragglers {
		since[t.Name] = t.Next
	}
	changed, err := capture.Reread(p.Config, state, since, "its changes in Kafka were never applied")
	state.Update(changed)
	return lanes, state, err
}
