package mysql

import (
	"time"

	"cdcd/internal/binlog/schema"
)

// keepAfter is how long a read goes on before the binlog is copied for it. Most are over by then.
const keepAfter = 500 * time.Millisecond

// KeepBinlog has the binlog from a cursor outlast a purge, for a read that lasts. The read must call the result when
// it ends, and say whether it is complete.
func (s *Source) KeepBinlog(from *Cursor) (release func(complete bool)) {
	position, catalog := from.Position.Clone(), from.Catalog
	// The stream that follows the read may serve other feeds too, so this is more than the read itself needs.
	wanted := func(name schema.Name) bool {
		return s.Config.Matches(name.Database, name.Table) || catalog.Children(name) != nil
	}
	kept := make(chan func(bool), 1)
	timer := time.AfterFunc(keepAfter, func() { kept <- s.server.Keep(position, wanted) })
	return func(complete bool) {
		if !timer.Stop() {
			(<-kept)(complete)
		}
	}
}
