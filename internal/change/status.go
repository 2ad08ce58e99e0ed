package change

// The states of a feed, as users see them.
const (
	Loading = "loading"
	Live    = "live"
	Stopped = "stopped"
	Dropped = "dropped"
)

// Status is a feed's row in the catalog.
type Status struct {
	Source string `json:"Source"`
	State  string `json:"State"`
	Reason string `json:"Reason,omitempty"`
	// Shard is zero unless the feed writes a merged history.
	Shard Shard `json:"Shard,omitzero"`
	// Unconfigured is set if the feed is stopped because the user took it out of the configuration.
	Unconfigured bool `json:"Unconfigured,omitempty"`
	// Waits is set while the feed waits for a lock at the source.
	Waits bool `json:"Waits,omitempty"`
	// At is the source's time at the feed's position, and Expires is when the binlog may drop that position. Both are
	// in Unix seconds, and 0 for a feed that is where its batch is.
	At      int64 `json:"At,omitempty"`
	Expires int64 `json:"Expires,omitempty"`
	// Complete is the last day that will not change; empty if there is none.
	Complete string `json:"Complete,omitempty"`
	// Created is set if the binlog showed the table's creation, so that it is known to be empty before.
	Created bool `json:"Created,omitempty"`
	// Read and Estimate count the rows of a snapshot under way, and Began is its start in Unix seconds.
	Read     int64 `json:"Read,omitempty"`
	Estimate int64 `json:"Estimate,omitempty"`
	Began    int64 `json:"Began,omitempty"`
}

// UnconfiguredReason is the Reason of a feed that is Unconfigured.
const UnconfiguredReason = "no longer in the configuration; its history is kept, and it resumes if it is listed again"

// UpgradeFormat1 completes a status of format 1, where only the reason said that a feed was unconfigured.
func (s *Status) UpgradeFormat1() { s.Unconfigured = s.Reason == UnconfiguredReason }

// Gap is a run of days whose content is approximate.
type Gap struct {
	// First may be empty at the end of a snapshot, for the day on which the feed was last read or verified.
	First  string `json:"First"`
	Last   string `json:"Last"`
	Reason string `json:"Reason"`
}
