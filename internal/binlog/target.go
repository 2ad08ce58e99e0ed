package binlog

import (
	"context"
	"fmt"
	"sync"
	"time"

	"cdcd/internal/binlog/ddl"
	"cdcd/internal/binlog/schema"
)

// targetCache holds what Target has found, since a tool sends its statements by the thousand.
type targetCache struct {
	mu      sync.Mutex
	targets map[schema.Name]ddl.Target
	expires time.Time
}

const targetLifetime = 10 * time.Second

// Target says what the server shows of a table that a logged statement has written to.
func (s *Server) Target(ctx context.Context, name schema.Name) (ddl.Target, error) {
	cache := &s.targets
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if time.Now().After(cache.expires) {
		cache.targets = map[schema.Name]ddl.Target{}
		cache.expires = time.Now().Add(targetLifetime)
	}
	if target, known := cache.targets[name]; known {
		return target, nil
	}
	target, err := s.lookAtTarget(ctx, name)
	if IsTableError(err) {
		target = ddl.AnyTarget
	} else if err != nil {
		return ddl.AnyTarget, err
	}
	cache.targets[name] = target
	return target, nil
}

// defaultChecksums is where pt-table-checksum writes unless it is told otherwise.
var defaultChecksums = schema.Name{Database: "percona", Table: "checksums"}

func (s *Server) lookAtTarget(ctx context.Context, name schema.Name) (ddl.Target, error) {
	tables, err := s.listTables(ctx, name, anyTable)
	if err != nil {
		return ddl.AnyTarget, err
	}
	table := tables[name.Table]
	switch {
	case table == nil && name == defaultChecksums: // a view, unless the account has no grant for it
		if hidden, err := s.Hidden(ctx, name); !hidden {
			return ddl.AnyTarget, err
		}
	case !table.Known() || table.ForeignEngine != "":
		return ddl.AnyTarget, nil
	case name != defaultChecksums && table.IDs([]string{"db", "tbl", "chunk", "this_crc", "this_cnt"}) == nil:
		return ddl.BaseTable, nil
	}
	if triggered, err := s.showsTriggers(ctx, name); triggered || err != nil {
		return ddl.BaseTable, err
	}
	return ddl.ChecksumTable, nil
}

// showsTriggers reports whether the server shows any sign of a trigger on a table. information_schema tells only an
// account with the TRIGGER grant. performance_schema, if it is on, lists a database's triggers without their tables.
func (s *Server) showsTriggers(ctx context.Context, name schema.Name) (bool, error) {
	for _, sql := range []string{
		fmt.Sprintf(`SELECT 1 FROM information_schema.triggers WHERE event_object_schema = %s AND event_object_table = %s`,
			quote(name.Database), quote(name.Table)),
		fmt.Sprintf(`SELECT 1 FROM performance_schema.objects_summary_global_by_type
			WHERE object_type = 'TRIGGER' AND object_schema = %s LIMIT 1`, quote(name.Database)),
	} {
		rows, err := s.queryTable(ctx, name, sql)
		if IsDenied(err) || IsMissing(err) {
			continue
		}
		if len(rows) > 0 || err != nil {
			return true, err
		}
	}
	return false, nil
}
