package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/projection"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Survey is what a look at the source finds.
type Survey struct {
	Tables []Surveyed
	// Problems keep the pipeline or a table from running. Warnings do not.
	Problems, Warnings []error
	// Identity is zero if the source cannot be followed.
	Identity Identity
	// Skipped holds the items under "skip:" that match some table.
	Skipped []string

	source *mysql.Source
	tick   mysql.Tick
	// damage is why the stored state could not be loaded, if it could not.
	damage error
}

// Surveyed is a table that the configuration selects.
type Surveyed struct {
	*schema.Table
	Feed    change.FeedID
	Options change.Options
	// Loaded is set if it has a history.
	Loaded bool
	// Schema is nil if the table has a Problem.
	Schema *change.Schema
	Size   mysql.Size
	// Problem is why it cannot be followed, if it cannot.
	Problem error
}

// Check looks at the source as a run would, and changes nothing. stored may be empty. The caller closes the Survey.
func Check(ctx context.Context, cfg *config.Config, stored change.State) (*Survey, error) {
	s := &Survey{}
	loaded, err := loadStore(stored)
	if err != nil {
		s.damage = err
		loaded, _ = loadStore(nil) // an empty state always loads
	}
	source, err := mysql.Connect(ctx, cfg.KeepMerged(loaded.mergedHistories()))
	if err != nil {
		return nil, err
	}
	s.source = source
	if err := s.look(ctx, loaded); err != nil {
		source.Close()
		return nil, err
	}
	s.Warnings = append(s.Warnings, source.Advice(s.tick)...)
	return s, nil
}

func (s *Survey) look(ctx context.Context, store *store) (err error) {
	if s.Problems, err = s.source.Problems(ctx); err != nil {
		return err
	}
	followable := len(s.Problems) == 0
	if followable {
		if s.tick, err = s.source.Tick(ctx); err != nil {
			return err
		}
		if s.Identity, err = s.source.Identify(ctx); err != nil {
			return err
		}
		if mysql.Ahead(s.tick.Clock) {
			s.add(mysql.ErrClockAhead)
		}
	}
	catalog, err := s.source.Describe(ctx)
	if err != nil {
		return err
	}
	s.lookAtState(store, catalog)
	s.lookAtEntries(catalog)
	if err := s.lookAtTables(ctx, catalog, store); err != nil {
		return err
	}
	if followable && len(store.Cursors) > 0 {
		s.lookAtPosition(ctx, store.Cursors[front].Position)
	}
	return nil
}

// lookAtState configures a state as a run would, and gives the present catalog the earlier names that it has.
func (s *Survey) lookAtState(loaded *store, present *schema.Catalog) {
	s.add(s.damage)
	loaded.useConfig(s.source.Config)
	if len(loaded.Cursors) > 0 {
		s.add(loaded.configure(s.source.Config))
		loaded.matchStoredNames()
		for name, table := range present.Tables {
			if earlier := loaded.Cursors[front].Catalog.Tables[name]; earlier != nil {
				table.Inherit(earlier)
			}
		}
	}
	loaded.matchNames(present, present.Names())
	loaded.names.findOrphans(present.Names())
}

// lookAtEntries finds the names in the configuration that match nothing.
func (s *Survey) lookAtEntries(catalog *schema.Catalog) {
	names := catalog.Names()
	for _, entry := range unmatchedEntries(s.source.Config, names) {
		if entry.IsPattern() {
			s.Warnings = append(s.Warnings, fmt.Errorf("%s: matches no table yet", entry.Name))
		} else {
			s.add(fmt.Errorf("%s: %s", entry.Name, absentReason(s.source, &entry)))
		}
	}
	for _, entry := range s.source.Config.Tables {
		for _, item := range entry.Skip {
			set, source := s.source.Config.NameSet([]string{item}), s.source.Config.SourceName
			if slices.ContainsFunc(names, func(name schema.Name) bool { return set.Has(source, name.Database, name.Table) }) {
				s.Skipped = append(s.Skipped, item)
			}
		}
		for _, column := range entry.Ignore {
			tables := slices.DeleteFunc(slices.Clone(names), func(name schema.Name) bool {
				return !entry.Matches(name.Database, name.Table)
			})
			hasColumn := func(name schema.Name) bool { return projection.HasHad(catalog.Tables[name], column) }
			if len(tables) > 0 && !slices.ContainsFunc(tables, hasColumn) {
				s.add(fmt.Errorf(`%s: "ignore:" names %s, which no table of its entry has; correct the name, or remove it`,
					entry.Name, column))
			}
		}
	}
}

func (s *Survey) lookAtTables(ctx context.Context, catalog *schema.Catalog, store *store) error {
	cfg := s.source.Config
	writers := map[change.FeedID]schema.Name{}
	reported := map[string]bool{}
	for _, name := range catalog.Names() {
		for _, entry := range cfg.Select(name.Database, name.Table) {
			projector := projection.Projector{Rules: projection.NewRules(name, &entry, cfg.Timezone), Privacy: store.privacy()}
			id := projector.Rules.Target
			if f := store.feeds[id]; f != nil {
				projector.Layout, projector.Loaded = f.Layout, f.Loaded
			}
			table := Surveyed{Table: catalog.Tables[name], Feed: id, Options: projector.Rules.Options, Loaded: projector.Loaded}
			if other, taken := writers[id]; taken {
				table.Problem = fmt.Errorf(`%s also writes to %s; give one of them another "into:"`, other, entry.Into)
			} else {
				table.Schema, table.Problem = s.project(projector, catalog)
			}
			writers[id] = name
			if table.Problem != nil {
				s.add(fmt.Errorf("%s: %w", name, table.Problem))
			}

			problem := s.tick.Logging.Problem(name.Database, cfg.Source.AllowBinlogFilters)
			if problem != "" && !reported[problem] {
				reported[problem] = true
				s.add(errors.New("source: " + problem))
			}
			var err error
			if table.Size, err = s.source.Size(ctx, name); err != nil {
				return err
			}
			s.Tables = append(s.Tables, table)
		}
	}
	return nil
}

func (s *Survey) project(projector projection.Projector, catalog *schema.Catalog) (*change.Schema, error) {
	name := projector.Rules.Source
	if err := s.source.CheckReadable(catalog, name); err != nil {
		return nil, err
	}
	p, err := projector.Project(catalog.Tables[name])
	if err != nil {
		return nil, err
	}
	return p.Schema, nil
}

func (s *Survey) lookAtPosition(ctx context.Context, stored mysql.Position) {
	_, err := s.source.Resume(ctx, stored)
	if !errors.Is(err, mysql.ErrPurged) {
		s.add(err)
		return
	}
	warning := fmt.Errorf("source: %w; the next run reads every table again, and records the lost days", err)
	s.Warnings = append(s.Warnings, warning)
}

func (s *Survey) add(problem error) {
	if problem != nil {
		s.Problems = append(s.Problems, problem)
	}
}

// Reach returns the day back to which the source's binlog goes.
func (s *Survey) Reach(ctx context.Context, cfg *config.Config) (string, error) {
	oldest, err := s.source.Oldest(ctx, &mysql.Cursor{Catalog: schema.NewCatalog()})
	if err != nil {
		return "", err
	}
	return oldest.Time.In(cfg.Zone).Format(time.DateOnly), nil
}

// Close disconnects.
func (s *Survey) Close() { s.source.Close() }

// Variables returns the source's settings.
func (s *Survey) Variables() map[string]string { return s.source.Variables() }

// GrantSelect returns the statement that lets the source account read a table, given quoted.
func (s *Survey) GrantSelect(table string) string { return s.source.GrantSelect(table) }

// Ping reports whether the source can be reached.
func Ping(ctx context.Context, cfg *config.Config) error {
	source, err := mysql.Connect(ctx, cfg)
	if err != nil {
		return err
	}
	source.Close()
	return nil
}
