// Package catalog owns the tables in the schema cdcd that describe pipelines, feeds and histories.
// Nothing else writes to them. catalog.sql defines them, and views.sql what users see of them.
//
// Methods without a context only add to the transaction's queue.
package catalog

import (
	"encoding/json"
	"strings"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// Pipeline is a pipeline's name, and gives access to what its sources share.
type Pipeline string

// Branch is the part of a pipeline that follows one source, and gives access to its lanes, state and feeds. Branches
// have only merged histories in common. Each keeps the slot that it began with, whatever its source is called later.
type Branch string

// Branch returns the one in a slot. The first source of a pipeline that began with "source:" has the empty slot.
func (p Pipeline) Branch(slot string) Branch {
	if slot == "" {
		return Branch(p)
	}
	return Branch(string(p) + "/" + slot)
}

// Pipeline returns the one that the branch is part of.
func (b Branch) Pipeline() Pipeline {
	pipeline, _, _ := strings.Cut(string(b), "/")
	return Pipeline(pipeline)
}

// Slot is the inverse of Pipeline.Branch.
func (b Branch) Slot() string {
	_, slot, _ := strings.Cut(string(b), "/")
	return slot
}

func (p Pipeline) literal() string { return quote.Text(string(p)) }
func (b Branch) literal() string   { return quote.Text(string(b)) }

// HistoryKey identifies a history in the catalog, even before it exists.
type HistoryKey string

// HistoryOf returns the key of a feed's history. A merged one belongs to the pipeline, and any other to the branch.
func (b Branch) HistoryOf(feed change.FeedID) HistoryKey {
	if change.IsShard(feed) {
		return HistoryKey(string(b.Pipeline()) + "/* " + change.HistoryOf(feed))
	}
	return HistoryKey(string(b) + " " + feed)
}

func (k HistoryKey) literal() string { return quote.Text(string(k)) }

// jsonOrNull spells stored JSON, which may be absent.
func jsonOrNull(value json.RawMessage) string { return quote.TextOrNull(string(value)) }

// jsonLiteral spells plain data as JSON. PostgreSQL can take no NUL out of that, so each becomes a replacement
// character.
func jsonLiteral(value any) string {
	text, _ := json.Marshal(value) // plain data always marshals
	return quote.Text(withoutNUL.Replace(string(text)))
}

var withoutNUL = strings.NewReplacer(`\\`, `\\`, `\u0000`, `\ufffd`)
