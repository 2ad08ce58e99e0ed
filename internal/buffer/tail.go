package buffer

import (
	"context"
	"errors"
	"time"

	"cdcd/internal/change"
)

// Tail follows partition 0 for capture's state.
type Tail struct {
	*scanner
	// State is nil if the topic has none that can be trusted.
	State change.State
	// Batch is the number of the last batch committed.
	Batch int64
	base  int64
	// empty is set while nothing has been committed to the stream, and ended when its capture has said bye.
	empty, ended bool
	// heard is when the latest capture was last known to be there.
	heard time.Time
}

// Tail reads the topic from its latest state message to its end.
func (t *Topic) Tail(ctx context.Context) (*Tail, error) {
	low, high, err := t.Bounds(ctx, 0)
	if err != nil {
		return nil, err
	}
	from := low
	if high > low {
		last, _, err := t.fetch(ctx, 0, high-1)
		if err != nil {
			return nil, err
		}
		for _, r := range last {
			if h, _, err := parseRecord(r.value); err == nil && h.base >= low && h.base < high {
				from = h.base
			}
		}
	}
	tail := &Tail{scanner: t.scan(0, Mark{Offset: from}), empty: from == 0, ended: true, base: -1}
	tail.lenient = true
	if err := tail.until(ctx, high); err != nil {
		return nil, err
	}
	if tail.heard = time.Now(); time.Since(tail.latest) > time.Minute { // by a margin that no clock skew reaches
		tail.heard = time.Time{}
	}
	return tail, nil
}

// until reads the records before an offset.
func (t *Tail) until(ctx context.Context, offset int64) error {
	for t.at.Offset < offset {
		if err := t.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tail) step(ctx context.Context) error {
	was := t.at
	m, err := t.next(ctx)
	if t.at.Epoch != was.Epoch || t.at.Seq != was.Seq {
		t.heard, t.ended = time.Now(), m != nil && m.kind == kindBye
	}
	if t.lost || t.at.Stream != was.Stream {
		t.State, t.empty, t.lost = nil, t.empty && !t.lost, false
	}
	switch {
	case err != nil || m == nil:
	case m.kind == kindClaim && m.Pipeline != t.topic.pipeline, m.kind == kindState && m.Pipeline != t.topic.pipeline:
		return change.Refuse("kafka: topic %s belongs to the pipeline %q, not %q; give each pipeline a topic of its own",
			t.topic.name, m.Pipeline, t.topic.pipeline)
	case m.kind == kindState:
		t.State, t.Batch, t.base = change.State{}, m.Number, m.offset
		t.State.Update(m.Batch.State)
	case m.kind == kindBatch && !m.Batch.More:
		if t.Batch, t.empty = m.Number, false; t.State != nil {
			t.State.Update(m.Batch.State)
		}
	}
	return err
}

// Stream identifies the stream that the topic ends with.
func (t *Tail) Stream() uint64 { return t.at.Stream }

// silence is how long a capture must be quiet before another takes its place.
const silence = 3 * aliveEvery

// Vacant reads on for a moment, and reports whether no capture is writing. Own is this process's last epoch.
func (t *Tail) Vacant(ctx context.Context, own uint64) (bool, error) {
	vacant := func() bool { return t.ended || t.at.Epoch == own || time.Since(t.heard) > silence }
	if vacant() {
		return true, nil
	}
	err := t.step(ctx)
	for err == nil && len(t.records) > 0 {
		err = t.step(ctx)
	}
	return t.drained() && vacant(), err
}

// ErrFenced says that another capture has claimed the topic.
var ErrFenced = errors.New("kafka: another capture has taken over")
