package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Survey is what a look at the source finds.
type Survey struct {
	Server *binlog.Server
	Tables []Surveyed
	// Problems keep the pipeline or a table from running. Warnings do not.
	Problems, Warnings []error
}

// Surveyed is a table that the configuration selects.
type Surveyed struct {
	*schema.Table
	Options change.Options
	Size    binlog.Size
	// Problem is why it cannot be followed, if it cannot.
	Problem error
}

// Check looks at the source as a run would, and changes nothing. Stored may be empty. The caller closes the server.
func Check(ctx context.Context, cfg *config.Config, stored change.State) (*Survey, error) {
	server, err := binlog.Connect(ctx, cfg.Source)
	if err != nil {
		return nil, err
	}
	s := &Survey{Server: server}
	if s.Problems, err = server.Check(ctx); err == nil {
		err = s.look(ctx, newSource(server, cfg, slog.Default()), stored)
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	s.Warnings = append(s.Warnings, server.Advice()...)
	return s, nil
}

func (s *Survey) look(ctx context.Context, from *source, stored change.State) error {
	cfg, followable := from.config, len(s.Problems) == 0
	catalog, err := s.Server.Describe(ctx, cfg.Covers)
	if err != nil {
		return err
	}
	names := catalog.Names()
	for _, entry := range unmatched(cfg, names) {
		if database, table, _ := strings.Cut(entry.Name, "."); entry.IsPattern() {
			s.Warnings = append(s.Warnings, fmt.Errorf("%s: matches no table yet", entry.Name))
		} else {
			s.Problems = append(s.Problems, fmt.Errorf("%s: %s", entry.Name, from.absent(schema.Name{Database: database, Table: table})))
		}
	}
	var databases []string
	for _, name := range names {
		for _, entry := range cfg.Select(name.Database, name.Table) {
			settings := newSettings(name, &entry, cfg.Timezone)
			t := Surveyed{Table: catalog.Tables[name], Options: settings.Options, Problem: from.unreadable(catalog, name)}
			if t.Problem == nil {
				_, t.Problem = settings.project(t.Table)
			}
			if t.Problem != nil {
				s.Problems = append(s.Problems, fmt.Errorf("%s: %w", name, t.Problem))
			}
			if t.Size, err = s.Server.Size(ctx, name); err != nil {
				return err
			}
			s.Tables, databases = append(s.Tables, t), append(databases, name.Database)
		}
	}
	if followable {
		s.add(s.Server.CheckLogged(ctx, slices.Compact(databases)))
	}
	state, err := loadState(stored)
	if s.add(err); err != nil || len(state.Cursors) == 0 {
		return nil //nolint:nilerr // it is among the findings
	}
	if s.add(state.configure(cfg)); followable {
		if _, err := s.Server.Resume(ctx, state.Cursors[front].Position); errors.Is(err, binlog.ErrPurged) {
			s.Warnings = append(s.Warnings, fmt.Errorf("source: %w; the next run reads every table again, and records the lost days", err))
		} else {
			s.add(err)
		}
	}
	return nil
}

func (s *Survey) add(problem error) {
	if problem != nil {
		s.Problems = append(s.Problems, problem)
	}
}

// unmatched returns the entries that select none of the tables.
func unmatched(cfg *config.Config, names []schema.Name) []config.Table {
	return slices.DeleteFunc(slices.Clone(cfg.Tables), func(entry config.Table) bool {
		return slices.ContainsFunc(names, func(n schema.Name) bool { return entry.Matches(n.Database, n.Table) })
	})
}

func (s *source) absent(name schema.Name) string {
	return "no such table at the source; correct the name, or run " + s.server.GrantSelect(name.Quote())
}

// unreadable names a definition that a table depends on and that the account cannot read.
func (s *source) unreadable(present *schema.Catalog, table schema.Name) error {
	for _, name := range append(present.Ancestors(table), table) {
		if t := present.Tables[name]; t != nil && !t.Known() {
			return stopf("the definition of %s cannot be read; run %s", name, s.server.GrantSelect(name.Quote()))
		}
	}
	return nil
}

// Reach returns the day back to which the source's binlog goes.
func (s *Survey) Reach(ctx context.Context, cfg *config.Config) (string, error) {
	at, err := newSource(s.Server, cfg, slog.Default()).oldest(ctx, schema.NewCatalog(), time.Time{})
	if err != nil {
		return "", err
	}
	return at.Time.In(cfg.Zone).Format(time.DateOnly), nil
}
