package capture

import (
	"context"
	"slices"

	"cdcd/internal/capture/cascade"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/chain/collapse"
	"cdcd/internal/change"
)

// follower takes transactions into the ledger.
//
// A feed gets all of a transaction or none of it. If the binlog does not tell all that the transaction did to its
// table, the feed takes a snapshot as of the transaction's end instead. That may show only in the last row. So the
// follower first translates all rows, and then records the effects of the feeds that are still streaming. A
// transaction too large to hold is translated twice.
type follower struct {
	ledger     *ledger
	source     *mysql.Source
	clock      *clock
	registry   *registry
	batcher    *batcher
	membership *membership
	translator *mysql.Translator

	// effects have been translated and not yet recorded. runs says whose they are.
	effects []mysql.Effect
	runs    []effectRun
	// nets stands in for effects where no index keeps the key unique. netCount numbers their transactions.
	nets     map[*Feed]*mysql.NetRows
	netCount int64
	// cascades holds the plans that the transaction has used.
	cascades []*cascade.Plan
	// job is kept to spare an allocation for each event.
	job mysql.Translation
}

// effectRun says that the effects up to end, from the end of the run before, are one feed's.
type effectRun struct {
	feed *Feed
	end  int
}

func (w *follower) follow(ctx context.Context, t *mysql.Transaction) error {
	running := w.ledger.running
	move, err := w.source.Examine(ctx, running, t)
	if err != nil {
		return err
	}
	// A change of columns begins its batch, so that the sink can rebuild the history from what it has committed. So does
	// a large transaction, which would otherwise keep the steps before it from being put off.
	if (t.Large() && len(t.Tables) > 0 || move.HasStatements() && w.redefinesAny(&move)) && !w.ledger.pending.Empty() {
		if err := w.batcher.flush(ctx); err != nil {
			return err
		}
	}
	if w.membership.beforeTime(w.ledger.runningID, move.Time) {
		w.ledger.index.rebuild()
	}
	w.clock.beforeCommit(move.Time)
	before := running.Catalog
	running.Pass(t, &move)
	if move.HasStatements() {
		redefine(w.ledger, w.registry, before, &move, len(t.Tables) > 0)
		w.ledger.index.rebuild()
	}
	w.clock.afterCommit(t, &move)
	if !w.concerns(t) {
		return nil
	}
	return w.followRows(ctx, t)
}

// redefinesAny reports whether a transaction has DDL on the table of a streaming feed.
func (w *follower) redefinesAny(move *mysql.Move) bool {
	for name, outcome := range move.Outcomes() {
		if outcome.Redefined && w.ledger.index.byTable[name] != nil {
			return true
		}
	}
	return false
}

// concerns reports whether a transaction's rows can matter to a streaming feed.
func (w *follower) concerns(t *mysql.Transaction) bool {
	catalog, concerns := w.ledger.running.Catalog, false
	for _, written := range t.Tables {
		if catalog.Tables[written.Name] == nil {
			w.registry.onUnknownTable(written.Name)
		}
		concerns = concerns || w.ledger.index.byTable[written.Name] != nil || catalog.Children(written.Name) != nil
	}
	return concerns
}

func (w *follower) followRows(ctx context.Context, t *mysql.Transaction) error {
	w.cascades = w.cascades[:0]
	clear(w.nets)
	err := t.EachRows(ctx, func(rows *mysql.Rows) error {
		if t.Large() {
			defer w.dropEffects()
		}
		return w.translate(ctx, rows)
	})
	if err != nil {
		return err
	}
	w.giveUpTangled(t.Large())
	w.giveUpBrokenCascades()
	w.noteLinks()
	if !t.Large() {
		w.record()
		return nil
	}

	if w.ledger.replan { // plan the cascades without the feeds that have dropped out
		w.ledger.index.rebuild()
	}
	return t.EachRows(ctx, func(rows *mysql.Rows) error {
		if err := w.translate(ctx, rows); err != nil {
			return err
		}
		w.record()
		if w.ledger.pending.Size() < w.batcher.size {
			return nil
		}
		return w.batcher.flushPart(ctx)
	})
}

// translate adds the effects of one rows event, on the feeds of its table and on those of its children.
func (w *follower) translate(ctx context.Context, rows *mysql.Rows) error {
	for _, f := range w.ledger.index.byTable[rows.Table.Name] {
		if f.state != streaming {
			continue
		}
		err := w.translateFor(ctx, f, rows)
		if mysql.IsMismatch(err) {
			w.ledger.running.Forget(f.Source)
		}
		if mysql.IsIncomplete(err) {
			w.ledger.requestSnapshot(f, err.Error())
		} else if err != nil {
			return err
		}
	}
	return w.translator.Firings(ctx, w.ledger.running.Catalog, rows, w.addCascade)
}

func (w *follower) translateFor(ctx context.Context, f *Feed, rows *mysql.Rows) error {
	p, now := f.projection, w.ledger.running.Time
	if p.Schema.Unenforced && !f.Appends() && w.nets[f] == nil {
		w.nets[f] = &mysql.NetRows{}
	}
	plain := f.Plain.of(p.Table)
	job := &w.job
	*job = mysql.Translation{
		Projection: p,
		Time:       now,
		Exact:      f.exact(),
		Sample:     f.sampled,
		Net:        w.nets[f],
		Effects:    w.effects,
		Plain:      plain,
	}
	err := w.translator.Translate(ctx, rows, job)

	w.effects = job.Effects
	w.runs = append(w.runs, effectRun{f, len(w.effects)})
	if len(job.Plain) < len(plain) {
		f.setPlain(p.Table, job.Plain, now)
		clear(w.ledger.index.plans)
	}
	if job.Incomplete != nil {
		w.ledger.onUnloggedChange(f, job.Incomplete.Error())
	}
	return err
}

func (w *follower) addCascade(firing mysql.Firing) {
	feeds := w.ledger.store.feeds
	plan := w.ledger.index.plan(firing.Hop)
	if !slices.Contains(w.cascades, plan) {
		w.cascades = append(w.cascades, plan)
	}
	lost := plan.Lost
	if firing.Match == nil {
		lost = slices.Concat(lost, plan.Followed)
	}
	for _, id := range lost {
		w.ledger.onUnloggedChange(feeds[id], firing.Reason())
	}
	for _, rule := range plan.Rules {
		w.effects = append(w.effects, mysql.Effect{Change: collapse.Change{Key: firing.Match}, Rule: rule, Set: firing.Set})
		w.runs = append(w.runs, effectRun{feeds[rule.Feed], len(w.effects)})
	}
}

// giveUpTangled orders snapshots of the tables without an enforced key whose changes cannot be summed up.
func (w *follower) giveUpTangled(large bool) {
	for f, net := range w.nets {
		cascadesInto := func(plan *cascade.Plan) bool { return slices.Contains(plan.Followed, f.Target) }
		switch {
		case large && net.Tangled():
			w.ledger.requestSnapshot(f, mysql.TangledReason)
		case slices.ContainsFunc(w.cascades, cascadesInto):
			w.ledger.requestSnapshot(f, "a cascade and a write in one transaction, under a key that no index keeps unique")
		}
	}
}

// giveUpBrokenCascades orders snapshots of all the feeds of a cascade if one of them has dropped out. That may break
// another cascade in turn.
func (w *follower) giveUpBrokenCascades() {
	feeds := w.ledger.store.feeds
	droppedOut := func(id change.FeedID) bool { return feeds[id].state != streaming }
	for again := true; again; {
		again = false
		for _, plan := range w.cascades {
			if !slices.ContainsFunc(plan.Followed, droppedOut) {
				continue
			}
			for _, id := range plan.Followed {
				if !droppedOut(id) {
					w.ledger.requestSnapshot(feeds[id], "a cascade through a table that is being read again")
					again = true
				}
			}
		}
	}
}

// noteLinks remembers the feeds that one step has served today, since a replay needs them all.
func (w *follower) noteLinks() {
	for _, plan := range w.cascades {
		for _, rule := range plan.Rules {
			f := w.ledger.store.feeds[rule.Feed]
			for _, link := range rule.Patch.Links {
				if today := w.ledger.today(f); link.Child != f.Target && f.Linked.day(link.Child) != today {
					f.Linked = f.Linked.with(link.Child, today)
				}
			}
		}
	}
}

// record moves the effects so far into the ledger.
func (w *follower) record() {
	now, start := w.ledger.running.Time, 0
	var last *Feed
	var period change.Period
	for _, run := range w.runs {
		if run.feed != last {
			last, period = run.feed, run.feed.calendar.Period(now)
		}
		if run.feed.state == streaming {
			w.recordRun(run.feed, period, w.effects[start:run.end])
		}
		start = run.end
	}
	for f, net := range w.nets {
		if f.state != streaming {
			continue
		}
		w.netCount++
		for _, row := range net.Take() {
			row.Number = w.netCount
			canSample := row.Op == change.OpDelete && f.sampled && f.exact() && len(row.Image) <= maxSample
			if canSample && w.batcher.samples.allows(f) {
				w.ledger.pending.Sample(f.Target, f.projection.Schema, f.calendar.Period(now), row)
			}
			w.ledger.pending.Put(f.Target, f.projection.Schema, f.calendar.Period(now), row)
		}
	}
	w.dropEffects()
}

// recordRun adds effects to the ledger, with what the sink can check of them.
func (w *follower) recordRun(f *Feed, period change.Period, effects []mysql.Effect) {
	pending, sent := &w.ledger.pending, f.projection.Schema
	checkable := f.exact() || f.Appends()
	for i := range effects {
		effect := &effects[i]
		if effect.Rule != nil {
			pending.Patch(effect.Rule, period, effect.Change.Key, effect.Set)
			continue
		}
		if !checkable {
			effect.Change.Number = change.KeyUnknown
		} else if effect.Before != nil && len(effect.Before) <= maxSample && w.batcher.samples.allows(f) {
			sample := collapse.Change{Key: effect.Change.Key, Image: effect.Before, Encoder: effect.BeforeEncoder}
			pending.Sample(f.Target, sent, period, sample)
		}
		pending.Put(f.Target, sent, period, effect.Change)
	}
}

// dropEffects also lets go of the events that they point into.
func (w *follower) dropEffects() {
	clear(w.effects)
	w.effects = w.effects[:0]
	w.runs = w.runs[:0]
	for _, net := range w.nets {
		net.DropRows()
	}
}
