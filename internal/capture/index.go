package capture

import (
	"slices"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/cascade"
)

// streamIndex lists the feeds that one track serves, so that a transaction costs no walk over all feeds. It is
// rebuilt after each plan and each DDL. In between, a listed feed may leave the stream, but none can join it.
type streamIndex struct {
	ledger *ledger
	lanes  int

	// byTable holds the feeds whose tables exist.
	byTable map[schema.Name][]*Feed
	// inexact and unconfirmed hold those that wait for a position, and for the server to confirm DDL.
	inexact, unconfirmed []*Feed
	// plans holds the cascades planned so far.
	plans map[cascade.Hop]*cascade.Plan
}

func (x *streamIndex) rebuild() {
	x.byTable = map[schema.Name][]*Feed{}
	x.plans = map[cascade.Hop]*cascade.Plan{}
	x.inexact, x.unconfirmed = nil, nil
	catalog := x.ledger.running.Catalog
	for _, f := range x.ledger.store.all() {
		if !x.ledger.inStream(f) {
			continue
		}
		if f.ExactFrom != nil {
			x.inexact = append(x.inexact, f)
		}
		if f.Unconfirmed != 0 {
			x.unconfirmed = append(x.unconfirmed, f)
		}
		if !x.project(f, catalog) {
			continue
		}
		// A virtual column may be computed otherwise by each session. And a row may have been changed by the
		// cascade of an earlier row of its own event, which is applied after it.
		f.sampled = !f.projection.Generated && !slices.Contains(catalog.Ancestors(f.Source), f.Source)
		x.byTable[f.Source] = append(x.byTable[f.Source], f)
	}
}

// project brings a feed's projection up to date with a catalog, and reports whether it has one.
func (x *streamIndex) project(f *Feed, catalog *schema.Catalog) bool {
	table := catalog.Tables[f.Source]
	if table == nil {
		f.projection = nil
		return false
	}
	if f.projection != nil && f.projection.Table == table {
		return true
	}
	p, err := x.ledger.store.projector(f).Project(table)
	if err != nil || !catalog.Understood(f.Source) {
		// If the error still stands then, the snapshot stops the feed with it.
		x.ledger.requestSnapshot(f, "its definition must be learned again")
		return false
	}
	x.ledger.define(f, p)
	return true
}

// plan returns how the listed feeds follow a hop.
func (x *streamIndex) plan(hop cascade.Hop) *cascade.Plan {
	if x.plans[hop] == nil {
		x.plans[hop] = cascade.NewPlan(hop, x.ledger.running.Catalog, x.cascadeFeeds)
	}
	return x.plans[hop]
}

func (x *streamIndex) cascadeFeeds(table schema.Name) []cascade.Feed {
	var feeds []cascade.Feed
	for _, f := range x.byTable[table] {
		plain := f.Plain.of(f.projection.Table)
		feeds = append(feeds, cascade.Feed{Projection: f.projection, Plain: plain, Lane: f.Group % x.lanes})
	}
	return feeds
}

// noteExact finds the feeds that the stream has made exact.
func (x *streamIndex) noteExact() {
	for _, f := range x.inexact {
		if f.ExactFrom != nil && x.ledger.running.Position.Covers(*f.ExactFrom) {
			f.ExactFrom, x.ledger.stirred = nil, true
		}
	}
}
