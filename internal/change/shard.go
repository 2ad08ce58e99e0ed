package change

import "strings"

// Shard is a source table's part in a merged history.
type Shard struct {
	// Name is its value in the history's shard column. It never changes.
	Name string `json:"Name"`
	// Joins is the day on which it appeared. It is empty for one of the history's first load, which was there before.
	Joins string `json:"Joins,omitempty"`
}

// ShardMark parts the two names in the ID of a shard's feed. No history's name holds it.
const ShardMark = " <- "

// ShardFeed returns the ID of the feed from a source table into a merged history.
func ShardFeed(history, table string) FeedID { return history + ShardMark + table }

// SplitFeed returns the name of a feed's history and, if the feed is a shard, that of its source table.
func SplitFeed(id FeedID) (history, table string) {
	history, table, _ = strings.Cut(id, ShardMark)
	return history, table
}

// HistoryOf returns the name of a feed's history.
func HistoryOf(id FeedID) string {
	history, _ := SplitFeed(id)
	return history
}

// IsShard reports whether a feed writes a merged history.
func IsShard(id FeedID) bool { return strings.Contains(id, ShardMark) }
