package change

import "fmt"

// FeedError holds one feed back, and leaves the others running.
type FeedError struct {
	Feed    FeedID
	Trouble Trouble
	// Reason is what users read: the cause and, for a fault, the fix.
	Reason string
	// With is the other feed of a cascade, if the trouble is Tied.
	With FeedID
	// Siblings is set if the trouble lies in a merged history, and so holds back the lane's other shards of it too.
	Siblings []FeedID
}

func (e *FeedError) Error() string { return e.Feed + ": " + e.Reason }

// Feeds lists the feed and its siblings.
func (e *FeedError) Feeds() []FeedID { return append([]FeedID{e.Feed}, e.Siblings...) }

// Trouble is the kind of a FeedError.
type Trouble int

const (
	// Fault lasts until somebody mends it.
	Fault Trouble = iota
	// BadStep is a fault that lies in the feed's steps, so that other options may be the only cure.
	BadStep
	// Misfit is a shard that its history cannot take as it is defined.
	Misfit
	// Damaged is a history of which a part is gone.
	Damaged
	// Blocked waits for another session's lock.
	Blocked
	// Slow is work that would keep the other feeds waiting.
	Slow
	// Tied is a step that also concerns a feed which is held back.
	Tied
)

// Stops reports whether users see the feed as stopped. Otherwise it only waits.
func (t Trouble) Stops() bool { return t == Fault || t == BadStep || t == Misfit || t == Damaged }

// Misprediction says that a history does not hold the samples of a KindConfirm step.
type Misprediction struct {
	Feed FeedID
	At   string
}

func (m Misprediction) Error() string {
	return m.Feed + ": differs from the source after DDL at " + m.At
}

// Refusal is an error that trying again cannot cure.
type Refusal struct{ error }

// Refuse formats a Refusal.
func Refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

func (r Refusal) Unwrap() error { return r.error }
