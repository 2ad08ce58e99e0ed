package chain

import (
	"strings"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// Checks holds the statements of sql/checks.sql, which only read a history.
type Checks struct{ *Terms }

// Differences returns up to limit keys of each kind on which the table and a snapshot's table disagree:
// the kind, the key, a digest of the history's row, and the number of keys of that kind.
func (c Checks) Differences(snapshot *Snapshot, limit int) string {
	eitherKey := listOf(c.History.OwnKey(), func(i int) string {
		return "coalesce(" + c.value("o", i) + ", " + c.value(stream, i) + ")"
	})
	first := c.History.Schema.Key[0]
	return render("find differences", struct {
		Checks
		Snapshot              *Snapshot
		HistoryKey, SourceKey string
		EitherKey             List
		Limit                 int
	}{c, snapshot, c.value("o", first), "s." + stagedName(first), eitherKey, limit})
}

// Faults returns each kind of broken chain, with a count and a key.
func (c Checks) Faults() string { return render("find faults", c) }

// CountAll fills a table with the number of rows for each pair of days on which they begin and end. Those of a table
// in current mode count for its first day.
func (c Checks) CountAll() (table, statement string) {
	return "pg_temp.spans", render("count all rows by day", c)
}

// KeysInSeveralShards returns the number of keys that have a present row in more than one shard, and one of them.
func (c Checks) KeysInSeveralShards() string {
	return render("count keys in several shards", struct {
		Checks
		SourceKey List
	}{c, listOf(c.History.OwnKey(), c.column)})
}

// Chain returns the versions whose key begins with some values, oldest first: their bounds, and then every column.
// A binary value may be given as 0x and its digits.
func (c Checks) Chain(key []string) string {
	conditions := listOf(positions(len(key)), func(n int) string {
		i, value := c.History.Schema.Key[n], key[n]
		if digits, hex := strings.CutPrefix(value, "0x"); hex && c.History.LiveColumn(i).Type == change.Bytea {
			value = `\x` + digits
		}
		return c.column(i) + " = " + quote.Text(value)
	})
	return render("chain of a key", struct {
		Checks
		HasKey string
	}{c, allOf(conditions)})
}
