package buffer

import (
	"context"
	"errors"
	"time"

	"cdcd/internal/change"
)

// Mark is a point between two messages of a partition. The zero Mark is its beginning.
type Mark struct {
	Stream, Epoch, Seq uint64
	Offset             int64
	// Batch is the number of the last batch committed before it.
	Batch int64
}

// message is a whole message of the current epoch.
type message struct {
	header
	envelope
	offset int64
	time   time.Time
}

// scanner turns a partition's records into messages: once each, in order, and only from the latest epoch.
type scanner struct {
	topic *Topic
	lane  int
	// mark is the point after the last message returned.
	mark    Mark
	at      Mark
	records []record
	partial message
	body    []byte
	// high is the partition's end when last fetched, and latest the time of the last record that counted.
	high   int64
	latest time.Time
	// lenient is set for capture, which only needs its state: it passes over what it cannot read, and reports the loss.
	lenient, lost bool
}

func (t *Topic) scan(lane int, from Mark) *scanner {
	return &scanner{topic: t, lane: lane, mark: from, at: from, high: -1}
}

// drained reports whether every record known to be there has been read.
func (s *scanner) drained() bool { return len(s.records) == 0 && s.at.Offset >= s.high && s.high >= 0 }

// next returns the next message, or nil after a record or a fetch that gave none.
func (s *scanner) next(ctx context.Context) (m *message, err error) {
	if len(s.records) == 0 {
		s.records, s.high, err = s.topic.fetch(ctx, s.lane, s.at.Offset)
		if err != nil || len(s.records) == 0 {
			return nil, err
		}
	}
	r := s.records[0]
	s.records, s.at.Offset = s.records[1:], r.offset+1
	if m, err = s.take(r); err != nil && s.lenient && !errors.Is(err, errNewer) {
		s.lost = s.lost || !errors.Is(err, errForeign)
		return nil, nil
	} else if errors.Is(err, errNewer) {
		return nil, change.Refuse("kafka: topic %s: the record at offset %d has a newer format than %d; run the newer release of cdcd that wrote it",
			s.topic.name, r.offset, Format)
	} else if err != nil {
		return nil, s.topic.broken(s.lane, "the record at offset %d %v", r.offset, err)
	}
	if s.body == nil {
		s.mark = s.at
	}
	return m, nil
}

var errHole = errors.New("follows a hole: records before it are missing, or the topic was recreated")

func (s *scanner) take(r record) (*message, error) {
	h, body, err := parseRecord(r.value)
	switch {
	case err != nil:
		return nil, err
	case h.epoch < s.at.Epoch && (h.stream == s.at.Stream || s.lenient || h.stream < s.at.Stream), h.epoch == s.at.Epoch && h.seq < s.at.Seq:
		return nil, nil // from a capture that has been fenced, or written twice
	case h.epoch > s.at.Epoch && h.seq == 0:
		s.body = nil
	case h.epoch != s.at.Epoch || h.seq != s.at.Seq:
		if !s.lenient {
			return nil, errHole
		}
		s.body, s.lost = nil, true
	}
	s.at.Stream, s.at.Epoch, s.at.Seq, s.latest = h.stream, h.epoch, h.seq+1, r.time
	if h.first {
		s.partial, s.body = message{header: h, offset: r.offset, time: r.time}, []byte{}
	}
	if s.body == nil {
		return nil, errHole
	}
	if s.body = append(s.body, body...); !h.last {
		return nil, nil
	}
	m := s.partial
	m.envelope, err = decode(s.body)
	if s.body = nil; err == nil && (m.kind == kindBatch || m.kind == kindState) && m.Batch == nil {
		err = errDamaged
	}
	return &m, err
}

// Delivery is what a Reader hands to an applier.
type Delivery struct {
	// Batch, if any, is to be applied. Unless it has More, it is to be committed with Mark.
	Batch *change.Batch
	Mark  Mark
	// Abort says that the batches since the last commit will never be committed.
	Abort bool
	// Last is set when nothing more is waiting in the topic.
	Last bool
}

// Reader delivers one partition's batches.
type Reader struct {
	*scanner
	// virgin is set until a history exists, and any fresh stream will do.
	virgin bool
	stream uint64
	batch  int64
	// held is the end of a batch that partition 0 has not been seen to commit, and open is set after a batch with More.
	held *message
	open bool
}

// Read returns a reader from a mark.
func (t *Topic) Read(lane int, from Mark) *Reader {
	return &Reader{scanner: t.scan(lane, from), virgin: from.Stream == 0, stream: from.Stream, batch: from.Batch}
}

// Next returns the next delivery, which is empty if nothing came for a moment.
func (r *Reader) Next(ctx context.Context) (d Delivery, err error) {
	for d.Batch == nil && !d.Abort && !d.Last {
		m, err := r.next(ctx)
		if err == nil && m != nil {
			d, err = r.deliver(m)
		}
		if err != nil {
			return d, err
		}
		d.Last = r.drained()
	}
	d.Mark = r.mark
	d.Mark.Batch = r.batch
	return d, nil
}

func (r *Reader) deliver(m *message) (d Delivery, err error) {
	t := r.topic
	if m.kind == kindClaim {
		switch {
		case m.Pipeline != t.pipeline:
			return d, change.Refuse("kafka: topic %s belongs to the pipeline %q, not %q; give each pipeline a topic of its own", t.name, m.Pipeline, t.pipeline)
		case m.Lanes != t.Lanes:
			return d, t.broken(r.lane, "the stream was written to %d partitions, and now there are %d", m.Lanes, t.Lanes)
		case r.virgin && m.Fresh:
			r.stream = m.stream
		}
	}
	if m.stream != r.stream {
		return d, t.broken(r.lane, "offset %d begins a stream that does not continue this history", m.offset)
	}
	switch m.kind {
	case kindClaim, kindCommit:
		held, open := r.held, r.open
		if r.held, r.open = nil, false; held != nil && held.Number <= m.Number {
			return r.commit(held), nil
		}
		d.Abort = open
	case kindBatch:
		m.Batch.Expires = time.Time{}
		if t.Retention > 0 { // it is now the topic that must outlast an outage
			m.Batch.Expires = m.Batch.Time.Add(m.Batch.Lag + t.Retention)
		}
		m.Batch.Lag += max(0, time.Since(m.time))
		if r.open = r.open || m.Batch.More; m.Batch.More {
			d.Batch = m.Batch
		} else if r.lane == 0 {
			return r.commit(m), nil
		} else {
			r.held = m
		}
	default:
	}
	return d, nil
}

func (r *Reader) commit(m *message) Delivery {
	r.virgin, r.open, r.batch = false, false, m.Number
	return Delivery{Batch: m.Batch}
}
