package sink

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// The ends of some messages.
const (
	notOwned       = `, and this pipeline does not own it; rename it, or choose another "into:"`
	restoreHistory = `; restore it, or run cdcd forget to begin a new history`
)

// ErrUnknownTable is wrapped by the error for a name that no feed has.
var ErrUnknownTable = errors.New("no such table in this pipeline")

// ClassifyError makes a *change.FeedError of an error that concerns only one feed, which is any that leaves the server
// able to write others. Schema is that of the rows that were being written, if any.
func ClassifyError(feed change.FeedID, schema *change.Schema, err error) error {
	reported := pg.ServerError(err)
	switch {
	case err == nil, errors.As(err, new(*change.FeedError)), errors.As(err, new(change.Refusal)):
		return err
	case errors.As(err, new(unfitValue)):
		return &change.FeedError{Feed: feed, Reason: err.Error()}
	case errors.As(err, new(chain.Misfit)):
		return &change.FeedError{Feed: feed, Trouble: change.Misfit, Reason: err.Error() +
			`; list it under "skip:", or make it like the other shards and, if it stays stopped, run cdcd verify --repair`}
	case errors.As(err, new(slowWork)):
		return &change.FeedError{Feed: feed, Trouble: change.Slow, Reason: err.Error()}
	case errors.Is(err, errBlocked), pg.Is(err, pg.LockNotAvailable, pg.Deadlock, pg.QueryCanceled):
		return &change.FeedError{Feed: feed, Trouble: change.Blocked, Reason: errBlocked.Error()}
	case reported == nil, pg.Is(err, pg.ConnectionException, pg.TransactionState, pg.ServerIntervention):
		return fmt.Errorf("sink: %w", err)
	case pg.Is(err, pg.OutOfMemory) && strings.Contains(reported.Hint, "max_locks"): // the batch as a whole is the cause
		return fmt.Errorf("sink: %w; raise max_locks_per_transaction, as cdcd check advises", err)
	}
	trouble, reason := explain(reported, schema)
	return &change.FeedError{Feed: feed, Trouble: trouble, Reason: reason}
}

// explain leaves the server's details out where they may quote a row.
func explain(e *pg.Error, schema *change.Schema) (change.Trouble, string) {
	switch {
	case pg.Is(e, pg.DuplicateTable, pg.DuplicateFunction, pg.DuplicateObject):
		return change.Fault, e.Message + notOwned
	case pg.Is(e, pg.DependentObjects), pg.Is(e, pg.FeatureNotSupported) && strings.Contains(e.Detail+e.Message, "view"):
		blockers := strings.ReplaceAll(cmp.Or(e.Detail, e.Message), "\n", "; ")
		return change.Fault, "a change of its columns is blocked: " + blockers +
			"; drop what depends on it, and create that again once the table has resumed"
	case pg.Is(e, pg.NotInState) && strings.Contains(e.Message, "replica identity"): // the next inspection sets one
		return change.Slow, "its history is being made ready for a publication"
	case pg.Is(e, pg.UniqueViolation) && schema != nil && strings.HasPrefix(e.ConstraintName, "cdcd_t"):
		return change.BadStep, duplicateKey(schema)
	case pg.Is(e, pg.ProgramLimit) && strings.Contains(e.Message, "index row"):
		return change.BadStep,
			`a key is longer than the 2,700 bytes that a PostgreSQL index takes; name a shorter one with "key:"`
	case pg.Is(e, pg.UndefinedTable, pg.UndefinedSchema):
		return change.Fault, e.Message + restoreHistory
	case pg.Is(e, pg.IntegrityViolation) && e.ConstraintName != "":
		return change.Fault, "its history's constraint or index " + e.ConstraintName + " refuses a row; drop that"
	case pg.Is(e, pg.DataException, pg.IntegrityViolation):
		return change.BadStep, "PostgreSQL refused a value (SQLSTATE " + e.Code +
			`); its log has the details, and "exclude:" leaves a column out`
	}
	return change.Fault, e.Message + "; mend that in PostgreSQL, or in the table's options"
}

// duplicateKey is the reason to stop a feed whose key is not unique.
func duplicateKey(schema *change.Schema) string {
	var key []string
	for _, i := range schema.Key {
		key = append(key, schema.Columns[i].Name)
	}
	return "two rows have the same key (" + strings.Join(key, ", ") + `); name a unique one with "key:", ` +
		"or remove the duplicate and run cdcd verify --repair"
}

// otherFeedsError is an error that arose in another feed than the step's, as a cascade reached it.
type otherFeedsError struct {
	feed *feed
	err  error
}

func (e *otherFeedsError) Error() string { return e.err.Error() }
