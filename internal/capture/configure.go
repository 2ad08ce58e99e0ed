package capture

import (
	"cmp"
	"context"
	"slices"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/projection"
	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// configure gives each stored feed its entry, and refuses what cannot change on an existing history.
func (s *store) configure(cfg *config.Config) error {
	if s.Zone != cfg.Timezone {
		return config.Errorf(`timezone: is %s, but this history was built with %s, and its days cannot be moved; `+
			`change it back, or start a new history with another "name:" and "into:"`, cfg.Timezone, s.Zone)
	}
	defer s.useConfig(cfg) // last, since privacy is built from the feeds
	for _, f := range s.all() {
		if err := s.configureFeed(f, cfg); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) configureFeed(f *Feed, cfg *config.Config) error {
	f.calendar = chain.Calendar{Zone: cfg.Zone, Grain: f.Options.Grain}
	entries := cfg.Select(f.Source.Database, f.Source.Table)
	isOwn := func(entry config.Table) bool { return projection.FeedID(f.Source, &entry) == f.Target }
	own := slices.IndexFunc(entries, isOwn)
	if own >= 0 {
		s.setSkipped(f, false)
		return s.reconfigure(f, &entries[own], cfg)
	}
	skipping := cfg.Skipping(f.Source.Database, f.Source.Table)
	if own = slices.IndexFunc(skipping, isOwn); own >= 0 && f.isShard() {
		s.setSkipped(f, true)
		f.entry = &skipping[own] // it keeps its rules, since other ones would have it read again
		return nil
	}
	if !f.Loaded || f.Status.Unconfigured || own >= 0 || f.Skipped {
		return nil
	}
	for _, entry := range entries {
		switch {
		case entry.Merged && entry.Into == f.Target:
			return refuseMerging(f, cfg.SourceName)
		// An entry that takes the place of this one under another name would leave the history behind.
		case s.feeds[projection.FeedID(f.Source, &entry)] == nil && entry.Mode == f.Options.Mode:
			return refuseChange(f, "into")
		}
	}
	return nil
}

// refuseMerging is for a feed of a source, whose history the configuration would now merge.
func refuseMerging(f *Feed, source string) error {
	return config.Errorf(`%s: the existing history %s has no shard column, and its entry could now send it more than one `+
		`table; give the entry "from: [%s]" and a target of its own, or merge into a new history with another "into:" `+
		`(cdcd import --zipper can copy the past across)`, f.Source, f.Target, cmp.Or(source, "NAME"))
}

// reconfigure gives a feed the rules of its entry. If they select other rows or columns, followNewRules must follow.
func (s *store) reconfigure(f *Feed, entry *config.Table, cfg *config.Config) error {
	wanted := projection.NewRules(f.Source, entry, cfg.Timezone)
	option := f.FixedOptionChanged(wanted)
	// Naming another key is the way out of some stops. With Kafka, capture does not hear of those in the sink.
	mayBeStopped := f.Status.State == change.Stopped || f.wasParked || cfg.Kafka != nil
	if option == "key" && (mayBeStopped || mayBeRenamed(f, wanted, s.cursorOf(f).Catalog)) {
		option = ""
	}
	if option != "" && f.Loaded {
		return refuseChange(f, option)
	}
	if option != "" || !f.SelectsSame(wanted) {
		f.formerRules = f.Rules
	}
	if wanted.LiftsExclusion(f.Rules) {
		f.Layout = nil
	}
	f.deferShortening(wanted)
	f.Rules = wanted
	f.entry = entry
	f.calendar.Grain = wanted.Options.Grain
	return nil
}

// mayBeRenamed reports whether a new key may be the old one under other names: those that its columns have at the
// feed's cursor, or names that the table does not have yet.
func mayBeRenamed(f *Feed, wanted *projection.Rules, catalog *schema.Catalog) bool {
	table := catalog.Tables[f.Source]
	if !table.Known() || len(wanted.Key) != len(f.Key) {
		return false
	}
	ids, old := projection.Projector{}.ColumnIDs(table, wanted.Key), projection.Projector{}.ColumnIDs(table, f.Key)
	return ids == nil || slices.Equal(ids, old) || old == nil && f.isShard() // one created with the new names
}

// configureFeed is configure and followNewRules for a feed that joins a run later.
func (r *registry) configureFeed(ctx context.Context, f *Feed) error {
	store := r.ledger.store
	if err := store.configureFeed(f, r.source.Config); err != nil {
		return err
	}
	store.useConfig(r.source.Config)
	return r.followNewRules(ctx, f)
}

// followNewRules orders a snapshot if a feed's options select other rows or columns than its history has.
func (r *registry) followNewRules(ctx context.Context, f *Feed) error {
	store, former := r.ledger.store, f.formerRules
	if former == nil || f.parked {
		return nil
	}
	f.formerRules = nil
	at, projector := store.cursorOf(f), store.projector(f)
	table := at.Catalog.Tables[f.Source]
	if f.Loaded && !f.wantsSnapshot() && table.Known() && projector.SelectsAs(former, table) {
		return nil
	}
	switch {
	case f.wantsSnapshot():
		f.Snapshot.Progress = nil
	case f.Loaded:
		f.orderSnapshot(snapshotOrder{Reason: "its options changed", Since: r.ledger.period(f)})
	default:
		return nil
	}
	r.announceRestating(f)
	if f.stopped() || !table.Known() {
		return nil
	}
	return r.skipToNamedColumns(ctx, f, table)
}

// announceRestating sends the step from which a feed can go on if the sink cannot take its earlier ones.
func (r *registry) announceRestating(f *Feed) {
	step := f.step(change.KindRestate, r.ledger.period(f))
	firstExact := step.Period
	if f.Appends() {
		firstExact = step.Period.JustAfter()
	}
	step.Gap = f.calendar.Gap(0, firstExact, "its changes in Kafka could not be applied")
	step.Gap.First = ""
	if f.Created { // then its days count as known even if the sink has never held one
		step.Gap.First = f.calendar.Day(f.First).Date()
	}
	step.DefinitionOnly = f.Appends() && f.Loaded
	f.Digest, f.Snapshot.Restates = "", false
	f.Status = change.Status{Complete: f.Status.Complete}
	r.ledger.pending.Add(step)
}

// skipToNamedColumns moves a feed on to the DDL that adds the last of the columns which its key or its slice needs.
// No earlier day can be read with those options.
func (r *registry) skipToNamedColumns(ctx context.Context, f *Feed, table *schema.Table) error {
	store := r.ledger.store
	projector := store.projector(f)
	lacking := slices.DeleteFunc(slices.Concat(f.Key, f.Options.WhereWords()), func(name string) bool {
		return projector.ColumnIDs(table, []string{name}) != nil
	})
	for len(lacking) > 0 {
		has := func(later *schema.Table) func(string) bool {
			return func(name string) bool { return later.Find(name) >= 0 }
		}
		at, err := r.source.FirstWhere(ctx, store.cursorOf(f), f.Source, func(later *schema.Table) bool {
			return slices.ContainsFunc(lacking, has(later))
		})
		if at == nil { // the other words are no columns
			return err
		}
		lacking = slices.DeleteFunc(lacking, has(at.Catalog.Tables[f.Source]))
		f.Cursor = store.addCursor(at)
		f.Snapshot.Missed = true
	}
	return nil
}

func refuseChange(f *Feed, option string) error {
	return config.Errorf(`%s: "%s:" cannot change on the existing history %s; change it back, or keep that entry and `+
		`list the table again with the new option and another "into:" (cdcd import --zipper can copy the past across)`,
		f.Source, option, change.HistoryOf(f.Target))
}
