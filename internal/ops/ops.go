// Package ops holds the operator's commands: check, status, wait, show, verify, import and rewind.
// Each may run beside a daemon.
package ops

import (
	"context"
	"log/slog"

	"cdcd/internal/buffer"
	"cdcd/internal/config"
	"cdcd/internal/pipeline"
	"cdcd/internal/sink/admin"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
	"cdcd/internal/status"
)

// The versions of what this release stores.
const (
	PostgresFormat = catalog.Format
	KafkaFormat    = buffer.Format
)

// What the commands return of a history.
type (
	// Chain is the versions of one key.
	Chain = admin.Chain
	// Rewound is one history's part in a rewind.
	Rewound = admin.Rewound
)

// Operator runs commands on one pipeline.
type Operator struct {
	Config   *config.Config
	Log      *slog.Logger
	Observer pipeline.Observer
}

func (o *Operator) catalog() catalog.Pipeline { return catalog.Pipeline(o.Config.Name) }

// configOf returns the configuration as the source of a table sees it.
func (o *Operator) configOf(table *status.Table) *config.Config {
	return buffer.InSlot(o.Config.For(table.Server), branchOf(table).Slot())
}

func branchOf(table *status.Table) catalog.Branch { return catalog.Branch(table.Branch) }

// daemonFor returns one that runs once, for the sources of some tables.
func (o *Operator) daemonFor(tables ...status.Table) *pipeline.Daemon {
	only := map[string]catalog.Branch{}
	for _, table := range tables {
		only[table.Server] = branchOf(&table)
	}
	return &pipeline.Daemon{Config: o.Config, Log: o.Log, Observer: o.Observer, Once: true, Only: only}
}

func (o *Operator) connect(ctx context.Context) (*pg.Conn, error) {
	return pg.Connect(ctx, o.Config.Sink)
}
