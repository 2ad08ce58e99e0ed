package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/binlog"
	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink"
)

// halves is what the two halves of one process tell each other.
type halves struct {
	// leading is set while apply holds the lease, so that no other run is capturing.
	leading atomic.Bool
	// goal is the batch with which a run that is meant to end does so, once known.
	goal atomic.Pointer[buffer.Mark]
}

// buffered runs both halves. Each outlasts the other's outages.
func (p *Pipeline) buffered(ctx context.Context, first edit) error {
	h := &halves{}
	seated := make(chan struct{})
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return p.apply(ctx, h, seated) })
	g.Go(func() error {
		// Apply may have to begin a new stream first. If it cannot say, capture goes on with the old one.
		patience := time.After(3 * time.Second)
		if p.Reseed || first != nil {
			patience = nil
		}
		select {
		case <-seated:
		case <-patience:
		case <-ctx.Done():
		}
		return p.capture(ctx, h, first)
	})
	return g.Wait()
}

// Capture writes the stream to Kafka.
func (p *Pipeline) Capture(ctx context.Context) error {
	if p.Config.Kafka == nil {
		return errNoKafka
	}
	return p.capture(ctx, &halves{}, nil)
}

// Apply reads the stream from Kafka.
func (p *Pipeline) Apply(ctx context.Context) error {
	if p.Config.Kafka == nil {
		return errNoKafka
	}
	return p.apply(ctx, nil, make(chan struct{}))
}

var errNoKafka = config.Errorf("capture and apply need a \"kafka:\" block between them; without one, use cdcd run")

func (p *Pipeline) capture(ctx context.Context, h *halves, first edit) error {
	goal := &capture.Goal{Config: p.Config}
	options := p.captureOptions()
	var own uint64
	return p.retry(ctx, "capture", func(ctx context.Context, working func()) error {
		// A capture that cannot reach the source must not take the place of one that can.
		server, err := binlog.Connect(ctx, p.Config.Source)
		if err != nil {
			return err
		}
		server.Close()
		topic, err := buffer.Open(ctx, p.Config)
		if err != nil {
			return err
		}
		defer topic.Close()
		tail, err := topic.Tail(ctx)
		if err != nil {
			return err
		}
		for waited := 0; first == nil && (own != 0 || !h.leading.Load()); waited++ {
			vacant, err := tail.Vacant(ctx, own)
			if err != nil {
				return err
			}
			if vacant {
				break
			}
			if waited == 1 {
				p.Log.Info("another process captures this pipeline; waiting as a standby")
				p.Observer.Standby("capture", true)
			}
			if p.Once && tail.State != nil {
				if done, err := goal.Reached(ctx, tail.State); done || err != nil {
					h.goal.Store(&buffer.Mark{Stream: tail.Stream(), Batch: tail.Batch})
					return err
				}
			}
		}
		p.Observer.Standby("capture", false)
		w, err := tail.Claim(ctx, nil)
		if err == nil {
			own, options.Lanes = w.Epoch(), topic.Lanes
			err = halt(options, p.write(ctx, w, options, &first, working))
		}
		if errors.Is(err, buffer.ErrFenced) {
			p.Log.Info("another process has taken over capture")
			return errAgain
		} else if err == nil {
			h.goal.Store(&buffer.Mark{Stream: w.Marks[0].Stream, Batch: w.Batch})
			p.Stopped, err = capture.Stopped(w.State)
		}
		return err
	})
}

// write is one turn of capture at the topic.
func (p *Pipeline) write(ctx context.Context, w *buffer.Writer, options capture.Options, first *edit, working func()) error {
	defer w.Close()
	if *first != nil {
		changed, err := (*first)(w.State)
		if err == nil {
			err = w.Write(ctx, &change.Batch{State: changed})
		}
		if err != nil {
			return err
		}
		*first = nil
	}
	g, ctx := errgroup.WithContext(ctx)
	alive, done := context.WithCancel(ctx)
	g.Go(func() error { return w.KeepAlive(alive) })
	g.Go(func() error {
		defer done()
		return p.pump(ctx, w.State, options, func(ctx context.Context, batches <-chan *change.Batch) error {
			for batch := range batches {
				if err := w.Write(ctx, batch); err != nil {
					return err
				}
				working()
				p.Observer.Captured(batch)
			}
			return nil
		})
	})
	return g.Wait()
}

// apply runs the lanes that fall to this process. It closes seated once the sink is known to follow the topic.
func (p *Pipeline) apply(ctx context.Context, h *halves, seated chan struct{}) error {
	alone, reseed := h == nil, p.Reseed
	if alone {
		h = &halves{}
	}
	// Tables that the sink has refused are tried once in each process.
	halts := &halts{reasons: map[string]string{}}
	return p.retry(ctx, "apply", func(ctx context.Context, working func()) error {
		topic, err := buffer.Open(ctx, p.Config)
		if err != nil {
			return err
		}
		defer topic.Close()
		if err := p.seat(ctx, topic, reseed); err != nil {
			return err
		}
		if reseed = false; alone && p.Once && h.goal.Load() == nil {
			tail, err := topic.Tail(ctx)
			if err != nil {
				return err
			}
			h.goal.Store(&buffer.Mark{Stream: tail.Stream(), Batch: tail.Batch})
		}
		announce := func() {
			if seated != nil {
				close(seated)
				seated = nil
			}
		}
		lanes := func(ctx context.Context, numbers []int) error {
			g, ctx := errgroup.WithContext(ctx)
			for _, number := range numbers {
				g.Go(func() error { return p.runLane(ctx, topic, number, halts, working) })
			}
			return g.Wait()
		}
		g, ctx := errgroup.WithContext(ctx)
		if p.Once {
			g.Go(func() error { return cmp.Or(p.awaitBatch(ctx, topic.Lanes, h, halts), errFinished) })
		}
		g.Go(func() error {
			if topic.Lanes > 1 {
				announce()
				return topic.Share(ctx, lanes)
			}
			return p.lead(ctx, "apply", false, func(*sink.Sink) (bool, error) { announce(); return false, nil }, func(ctx context.Context) error {
				h.leading.Store(true)
				defer h.leading.Store(false)
				announce()
				return lanes(ctx, []int{0})
			})
		})
		if err := g.Wait(); !errors.Is(err, errFinished) {
			return err
		}
		return nil
	})
}

var errFinished = errors.New("finished")

// awaitBatch returns when every lane has applied the goal, whichever process did it.
func (p *Pipeline) awaitBatch(ctx context.Context, count int, h *halves, halts *halts) error {
	s, err := sink.Open(ctx, p.Config)
	if err != nil {
		return err
	}
	defer s.Close()
	for pause := 5 * time.Millisecond; sleep(ctx, pause) == nil; {
		goal := h.goal.Load()
		if goal == nil {
			continue
		}
		pause = min(pause+time.Millisecond, 100*time.Millisecond)
		lanes, err := s.Marks(ctx)
		if err != nil {
			return err
		}
		stragglers, err := s.Stragglers(ctx, -1)
		if err != nil {
			return err
		}
		behind := slices.ContainsFunc(lanes, func(l sink.Lane) bool { m := markOf(l.Mark); return m.Stream != goal.Stream || m.Batch < goal.Batch })
		catching := slices.ContainsFunc(stragglers, func(t sink.Straggler) bool {
			return t.Halted == "" || count == 1 && h.leading.Load() && halts.get(t.Name) == ""
		})
		if goal.Stream == 0 || len(lanes) == count && !behind && !catching {
			return nil
		}
	}
	return ctx.Err()
}

// markOf reads a stored mark. One that is absent is the topic's beginning.
func markOf(stored json.RawMessage) (mark buffer.Mark) {
	_ = json.Unmarshal(stored, &mark)
	return mark
}

func storedMark(mark buffer.Mark) json.RawMessage {
	text, _ := json.Marshal(mark) // plain data always marshals
	return text
}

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
