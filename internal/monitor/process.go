package monitor

import (
	"time"

	"cdcd/internal/status"
)

// process is what the process itself knows.
type process struct {
	applied, captured flow
	// outages holds the cause for each part that is failing, and standby the parts that wait for another process.
	outages map[string]string
	standby map[string]bool
	// since is when it started or, if it has been a standby, when it last knew that another was at work.
	since time.Time
}

// flow counts the batches that have passed one point.
type flow struct {
	batches, changes, bytes int64
	// bySource holds each source's last batch, and the embedded one is that of the source which is furthest behind.
	bySource map[string]passage
	passage
}

// passage describes the last batch of a source.
type passage struct {
	// last is when it passed; zero if none has since the process started or was a standby.
	last time.Time
	// lag and expires are the batch's.
	lag     time.Duration
	expires *float64
	// sourceTime is what the source's clock showed then.
	sourceTime time.Time
}

func (f *flow) add(traffic status.Traffic) {
	f.batches += traffic.Batches
	f.changes += traffic.Changes
	f.bytes += traffic.Bytes
	f.passage = passage{last: time.Now(), lag: traffic.Lag, expires: traffic.Expires, sourceTime: traffic.Now}
	if f.bySource == nil {
		f.bySource = map[string]passage{}
	}
	f.bySource[traffic.Source] = f.passage
	for _, other := range f.bySource {
		if other.last.Add(-other.lag).Before(f.last.Add(-f.lag)) {
			f.passage = other
		}
	}
}

func (f *flow) forget() { f.passage, f.bySource = passage{}, nil }

// quiet is the longest that a healthy stream goes without a batch.
const quiet = 15 * time.Second

// standsBy reports whether another process is known to do the work.
func (p *process) standsBy() bool { return len(p.standby) > 0 && len(p.outages) == 0 }

// behind is the lag of a flow's last batch, and any silence since that is not idleness. Before the first batch it is
// the time that the process has gone without one, which the true lag can only exceed.
func (p *process) behind(f flow) time.Duration {
	lag, silence := f.lag, time.Since(f.last)
	if f.last.IsZero() {
		if p.standsBy() {
			return 0
		}
		lag, silence = 0, time.Since(p.since)
	}
	if silence > quiet || len(p.outages) > 0 {
		return lag + silence
	}
	return lag
}

// expiresIn is the seconds left until the log may drop the position of the last batch; nil for never, or unknown.
func (f *flow) expiresIn() *float64 {
	if f.last.IsZero() || f.expires == nil {
		return nil
	}
	return new(*f.expires - time.Since(f.last).Seconds())
}
