package ops

import (
	"context"
	"fmt"
	"strings"

	"cdcd/internal/change"
	"cdcd/internal/sink/admin"
	"cdcd/internal/sink/pg"
	"cdcd/internal/status"
)

// Status reads the pipeline's state from the sink.
func (o *Operator) Status(ctx context.Context) (*status.Pipeline, error) {
	conn, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return o.readStatus(ctx, conn)
}

// readStatus reads the lanes and the tables as of one moment.
func (o *Operator) readStatus(ctx context.Context, conn *pg.Conn) (*status.Pipeline, error) {
	tx := conn.Begin(pg.RepeatableRead)
	current, err := o.catalog().Status(ctx, tx)
	if err != nil {
		_ = tx.Rollback(ctx) // the first error is the cause
		return nil, err
	}
	return current, tx.Commit(ctx)
}

// Activity reads what each history has done, with up to so many recent days.
func (o *Operator) Activity(ctx context.Context, days int) ([]status.Activity, error) {
	conn, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return o.catalog().Activity(ctx, conn.Autocommit(), days)
}

// Show reads the versions of one key of a table.
func (o *Operator) Show(ctx context.Context, name string, key []string) (*Chain, error) {
	conn, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	table, shard, err := o.findHistory(ctx, conn, name)
	if err != nil {
		return nil, err
	}
	chain, err := admin.ReadChain(ctx, conn, branchOf(&table), table.Name, shard, key)
	if err != nil {
		return nil, err
	}
	if chain.Versions == nil {
		subject := table.Label()
		if table.IsShard() && shard == "" {
			subject = change.HistoryOf(table.Name)
		}
		return nil, fmt.Errorf("%s has no version of the key %s", subject, strings.Join(key, " "))
	}
	return chain, nil
}
