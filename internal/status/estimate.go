package status

import (
	"slices"
	"time"

	"cdcd/internal/change"
)

// What follows estimates a pipeline for a process that cannot read the sink.

// Aged returns the pipeline as it is some time later, if nothing has been applied meanwhile.
func (p *Pipeline) Aged(by time.Duration) *Pipeline {
	aged := *p
	aged.Running = false
	aged.Lag += by.Seconds()
	aged.Expires = shifted(p.Expires, -by)
	aged.Tables = slices.Clone(p.Tables)
	for i := range aged.Tables {
		t := &aged.Tables[i]
		t.Lag, t.Expires = shifted(t.Lag, by), shifted(t.Expires, -by)
	}
	return &aged
}

func shifted(seconds *float64, by time.Duration) *float64 {
	if seconds == nil {
		return nil
	}
	return new(*seconds + by.Seconds())
}

// MoveTo gives the stream's lag and expiry to the pipeline, and to each table that has no position of its own.
func (p *Pipeline) MoveTo(lag float64, expires *float64) {
	p.Lag, p.Expires = lag, expires
	for i := range p.Tables {
		if t := &p.Tables[i]; !t.Apart {
			t.Lag, t.Expires = &lag, expires
		}
	}
	p.TakeEarliestExpiry()
}

// Feed names one within a pipeline.
type Feed struct {
	Source string
	ID     change.FeedID
}

// TableOf returns as much of a table as a status in the stream tells, when the source's clock shows some time.
func TableOf(feed Feed, s change.Status, now time.Time) Table {
	t := Table{
		Name: feed.ID, Server: feed.Source, Shard: s.Shard.Name, Source: s.Source,
		State: s.State, Reason: s.Reason, Complete: s.Complete, Waiting: s.Waits,
		Unconfigured: s.Unconfigured, Read: s.Read, Estimate: s.Estimate, Apart: s.At != 0, Partial: true,
	}
	if s.At != 0 {
		t.Lag = new(max(0, now.Sub(time.Unix(s.At, 0)).Seconds()))
	}
	if s.Expires != 0 {
		t.Expires = new(time.Unix(s.Expires, 0).Sub(now).Seconds())
	}
	return t
}
