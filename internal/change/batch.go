package change

import (
	"time"
)

// Period identifies one step of a table's grain, in seconds since 1970. For days
// and months it is the first civil date at 00:00 UTC; below a day, the first instant.
type Period int64

// Time returns the period's beginning, in UTC.
func (p Period) Time() time.Time { return time.Unix(int64(p), 0).UTC() }

// Date spells a period of day or month grain.
func (p Period) Date() string { return p.Time().Format(time.DateOnly) }

// JustAfter returns a value that sorts after the period, and before the next one whatever the grain.
func (p Period) JustAfter() Period { return p + 1 }

// Batch is the unit of the stream. Its steps and its state commit together.
type Batch struct {
	Steps []Step `json:"Steps"`
	// State holds the entries of capture's state that changed; nil removes one.
	State State `json:"State,omitempty"`
	// More is set when the batch ends inside a source transaction, so that it
	// may only commit together with the next.
	More bool `json:"More,omitempty"`
	// Time is how far the stream has come, by the source's clock.
	Time time.Time `json:"Time"`
	// Lag is how far Time was behind that clock.
	Lag time.Duration `json:"Lag,omitempty"`
	// Expires is when the source may purge the binlog at this point; zero for never.
	Expires time.Time `json:"Expires,omitzero"`
	// Listed holds, for the targets of merged entries, the last day on which the source is known to have had no other
	// shards than its feeds. Only those that have changed are there.
	Listed map[string]string `json:"Listed,omitempty"`
	// Resumes lists the feeds that capture has taken back from the sink, and follows again from this batch on.
	// That only happens without Kafka.
	Resumes []FeedID `json:"-"`
}

// Size returns the bytes of the batch's rows.
func (b *Batch) Size() (size int) {
	for i := range b.Steps {
		size += len(b.Steps[i].Rows)
	}
	return size
}

// State is what capture needs in order to resume. Only capture looks inside.
type State map[string][]byte

// Update lays the changed entries over s.
func (s State) Update(changed State) {
	for key, value := range changed {
		if value == nil {
			delete(s, key)
		} else {
			s[key] = value
		}
	}
}
