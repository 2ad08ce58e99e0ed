package buffer

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/change"
)

// Writer is one capture's turn at the topic. After any error the turn is over.
//
// Partition 0 decides: it orders the claims, and a batch counts once its part is there.
// The other partitions get their parts first, and a notice afterwards.
type Writer struct {
	topic *Topic
	// State is capture's state as of the last batch committed, and Batch that batch's number.
	State change.State
	Batch int64
	// Marks holds, for each partition, the point after this writer's latest record.
	Marks []Mark

	mu   sync.Mutex
	err  error
	base int64
	// inside is set between the parts of a batch.
	inside bool
	// sinceState counts the bytes written since the last state message, of size stateSize.
	sinceState, stateSize int
	stated, wrote         time.Time
}

const aliveEvery = 2 * time.Second

// Claim fences every earlier capture and continues the stream that the tail has followed.
// With a seed it begins a new stream from that state instead.
func (t *Tail) Claim(ctx context.Context, seed change.State) (*Writer, error) {
	topic := t.topic
	if seed == nil && t.State == nil && t.empty {
		seed = change.State{}
	} else if seed == nil && t.State == nil {
		return nil, topic.broken(0, "capture's position has expired or is damaged")
	}
	// Epochs go up with the clock, so that they do across a recreated topic too, and never rely on it.
	epoch := max(uint64(time.Now().Unix()), t.at.Epoch>>20+1)<<20 | rand.Uint64N(1<<20)
	w := &Writer{topic: topic, base: t.base, Marks: make([]Mark, topic.Lanes)}
	for lane := range w.Marks {
		w.Marks[lane] = Mark{Stream: t.at.Stream, Epoch: epoch, Offset: -1}
		if seed != nil {
			w.Marks[lane].Stream = epoch
		}
	}
	claim := envelope{Pipeline: topic.pipeline, Lanes: topic.Lanes, Fresh: seed != nil && len(seed) == 0}
	if _, err := w.send(ctx, 0, kindClaim, claim); err != nil {
		return nil, err
	}
	// The old capture may have written more in the meantime, and another may have claimed first.
	if err := t.until(ctx, w.Marks[0].Offset); err != nil {
		return nil, err
	} else if t.at.Epoch != epoch || seed == nil && t.State == nil {
		return nil, ErrFenced
	}
	if w.State, w.Batch = t.State, t.Batch; seed != nil {
		w.State, w.Batch = maps.Clone(seed), 0
	}
	claim.Number, claim.Fresh = w.Batch, len(w.State) == 0
	if err := w.others(func(lane int) error { _, err := w.send(ctx, lane, kindClaim, claim); return err }); err != nil {
		return nil, err
	}
	return w, w.writeState(ctx)
}

// Epoch identifies this turn.
func (w *Writer) Epoch() uint64 { return w.Marks[0].Epoch }

func (w *Writer) others(each func(lane int) error) error {
	var g errgroup.Group
	for lane := 1; lane < len(w.Marks); lane++ {
		g.Go(func() error { return each(lane) })
	}
	return g.Wait()
}

// turn runs one use of the writer, unless an earlier one failed.
func (w *Writer) turn(use func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err, w.wrote = use(), time.Now()
	}
	return w.err
}

// Write appends a batch.
func (w *Writer) Write(ctx context.Context, batch *change.Batch) error {
	part := func(lane int) error {
		mine := *batch
		mine.Steps = nil
		for _, step := range batch.Steps {
			if step.Group%len(w.Marks) == lane {
				mine.Steps = append(mine.Steps, step)
			}
		}
		if mine.More && mine.Steps == nil {
			return nil
		}
		_, err := w.send(ctx, lane, kindBatch, envelope{Number: w.Batch + 1, Batch: &mine})
		return err
	}
	return w.turn(func() error {
		if err := w.others(part); err != nil {
			return err
		}
		if w.inside = batch.More; w.inside {
			return part(0)
		} else if err := part(0); err != nil {
			return err
		}
		w.Batch++
		w.State.Update(batch.State)
		err := w.others(func(lane int) error { _, err := w.send(ctx, lane, kindCommit, envelope{Number: w.Batch}); return err })
		// Often enough that a restart reads little, and that retention never takes the last one.
		if err == nil && (w.sinceState > max(16<<20, 8*w.stateSize) || time.Since(w.stated) > 10*time.Minute) {
			return w.writeState(ctx)
		}
		return err
	})
}

func (w *Writer) writeState(ctx context.Context) error {
	before := w.sinceState
	base, err := w.send(ctx, 0, kindState, envelope{Number: w.Batch, Pipeline: w.topic.pipeline, Batch: &change.Batch{State: w.State}})
	w.base, w.stateSize, w.sinceState, w.stated = base, w.sinceState-before, 0, time.Now()
	return err
}

// KeepAlive tells standbys that this capture is there, until ctx ends.
func (w *Writer) KeepAlive(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(aliveEvery / 4):
		}
		w.mu.Lock()
		due := time.Since(w.wrote) > aliveEvery
		w.mu.Unlock()
		if !due {
			continue
		}
		if err := w.turn(func() error { _, err := w.send(ctx, 0, kindAlive, envelope{}); return err }); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// Close lets a standby take over at once. It is only a courtesy, so it does not wait long.
func (w *Writer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = w.turn(func() error { _, err := w.send(ctx, 0, kindBye, envelope{}); return err })
}

// send writes a message, one record at a time so that none overtakes another, and returns the offset of the first.
func (w *Writer) send(ctx context.Context, lane int, kind kind, e envelope) (first int64, err error) {
	body, err := e.encode()
	if err != nil {
		return 0, err
	}
	mark := &w.Marks[lane]
	h := header{kind: kind, first: true, stream: mark.Stream, epoch: mark.Epoch, base: w.base}
	if lane == 0 {
		w.sinceState += len(body)
	}
	for ; !h.last; h.first = false {
		n := min(len(body), w.topic.recordSize-headerSize)
		h.seq, h.last = mark.Seq, n == len(body)
		offset, err := w.produce(ctx, lane, h.record(body[:n]))
		if err == nil && lane == 0 && mark.Offset >= 0 && offset != mark.Offset {
			err = w.checkUnclaimed(ctx, mark.Offset, offset)
		}
		if err != nil {
			return 0, err
		}
		if h.first { // a copy that was reported as failed may lie before this one
			first = max(0, mark.Offset)
		}
		body, mark.Seq, mark.Offset = body[n:], mark.Seq+1, offset+1
	}
	return first, nil
}

// produce rides out a change of leader. A record that lands twice is dropped by its number.
func (w *Writer) produce(ctx context.Context, lane int, record []byte) (offset int64, err error) {
	for pause := 50 * time.Millisecond; ; pause *= 2 {
		if offset, err = w.topic.produce(ctx, lane, record); err == nil || pause > 2*time.Second || errors.As(err, new(change.Refusal)) {
			return offset, err
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// checkUnclaimed looks at what came between two of this writer's records.
func (w *Writer) checkUnclaimed(ctx context.Context, from, to int64) error {
	if to < from {
		return w.topic.broken(0, "it has been recreated or truncated")
	}
	for from < to {
		records, _, err := w.topic.fetch(ctx, 0, from)
		if err != nil {
			return err
		}
		for _, r := range records {
			if h, _, err := parseRecord(r.value); err == nil && h.epoch > w.Epoch() && r.offset < to {
				return ErrFenced
			}
			from = r.offset + 1
		}
	}
	return nil
}
