package capture

// feedState is where a feed is in its life. Only Feed.on changes it:
//
//	absent       → queued        its table is found
//	absent       → streaming     the binlog has its CREATE TABLE, so there is nothing to read
//	queued       → snapshotting  the scheduler has room
//	snapshotting → streaming     the snapshot is complete
//	streaming    → queued        the binlog does not spell a change out
//	snapshotting → suspended     the table cannot be followed as it is, or is locked
//	suspended    → queued        its pause is over, its table has had DDL, or there is news of excluded names
//	any          → skipped       "skip:" comes into force for a shard
//	skipped      → queued        it ceases to
//	any          → ruledOut      the configuration or the source's settings rule it out, or the sink has parked it
//	ruledOut     → any           the sink hands it back
//
// A feed that is suspended or ruled out keeps its cursor and any snapshot that it wants, and later goes on from there.
// The state is not stored: every start derives it from the record. Capture starts anew when the configuration or those
// settings change.
//
// Users see queued and snapshotting as "loading", and streaming as "live" or "dropped" (status.go). With Kafka, a feed
// that the sink has parked streams on here, and its steps wait in the topic.
type feedState int

const (
	// absent has no history, and no table to load one from yet.
	absent feedState = iota
	// queued waits for its turn to take a snapshot: a first load, or a re-read.
	queued
	// snapshotting is being read in the background, at a cursor of its own.
	snapshotting
	// streaming takes changes from the binlog. It stays so if its table is dropped, since that may come back.
	streaming
	// skipped has closed its chains, and takes nothing.
	skipped
	// suspended could not be read, and will be tried again.
	suspended
	// ruledOut has a cause that lies outside capture.
	ruledOut
)

// feedEvent is something that happens to a feed.
type feedEvent int

const (
	// restored follows the loading of the record.
	restored feedEvent = iota
	historyCreated
	snapshotOrdered
	snapshotStarted
	// snapshotEnded leaves the feed queued again if it still wants one.
	snapshotEnded
	snapshotFailed
	// causeMayBeGone is for a suspended feed.
	causeMayBeGone
	foundRuledOut
	handedBack
	// switched follows a change of Skipped.
	switched
)

// on moves the feed to its next state. The record must already show the event.
func (f *Feed) on(event feedEvent) {
	switch {
	case event == foundRuledOut:
		f.state = ruledOut
	case f.state == ruledOut && event != handedBack && event != switched:
	case f.Skipped:
		f.state = skipped
	case event == snapshotFailed:
		f.state = suspended
	case f.state == suspended && event != causeMayBeGone:
	case event == snapshotStarted:
		f.state = snapshotting
	case f.state == snapshotting && event != snapshotEnded:
	case f.wantsSnapshot():
		f.state = queued
	case f.Loaded:
		f.state = streaming
	default:
		f.state = absent
	}
}

// stopped reports whether the feed is suspended or ruled out.
func (f *Feed) stopped() bool { return f.state == suspended || f.state == ruledOut }
