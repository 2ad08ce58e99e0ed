package pg

import (
	"context"
	"fmt"
	"hash/crc32"
)

// Lock is an advisory lock. It is held until the transaction ends.
type Lock struct{ Class, Key int }

// The classes of lock. Releases that run side by side must agree on them.
const (
	installClass = 0x63646300 + iota
	leaseClass
	writeClass
	pipelinedClass
	asideClass
	layoutClass
)

var (
	// InstallLock is held while the catalog is created or upgraded.
	InstallLock = Lock{installClass, 0}
	// SchemaLock is held while a schema for histories is created.
	SchemaLock = Lock{installClass, 1}
	// SourcesLock is held while a pipeline's sources are entered.
	SourcesLock = Lock{installClass, 2}
)

// WriteLock is shared by the transactions that write a lane. It excludes nobody, and only shows who they are.
// The keys of a branch's lanes follow one another.
func WriteLock(branch string, lane int) Lock { return Lock{writeClass, branchKey(branch) + lane} }

// PipelinedLock is shared by a branch's transactions that have begun before their turn.
func PipelinedLock(branch string) Lock { return Lock{pipelinedClass, branchKey(branch)} }

// AsideLock is held by a transaction that retries a parked feed, given the feed's id.
func AsideLock(feed int) Lock { return Lock{asideClass, feed} }

// LayoutLock is held by a transaction that changes the description of a merged history, given the history's key.
func LayoutLock(history string) Lock {
	return Lock{layoutClass, int(crc32.ChecksumIEEE([]byte(history)) >> 1)}
}

// branchKey leaves the low bits to the lane.
func branchKey(branch string) int { return int(crc32.ChecksumIEEE([]byte(branch))>>7) << 6 }

// Take returns the statement that waits for the lock.
func (l Lock) Take() string { return l.call("pg_advisory_xact_lock") }

// Share returns the statement that waits for a share of it.
func (l Lock) Share() string { return l.call("pg_advisory_xact_lock_shared") }

// TryTake takes the lock if that needs no waiting.
func (l Lock) TryTake(ctx context.Context, tx *Tx) (bool, error) {
	return l.try(ctx, tx, "pg_try_advisory_xact_lock")
}

// TryShare takes a share of the lock if that needs no waiting.
func (l Lock) TryShare(ctx context.Context, tx *Tx) (bool, error) {
	return l.try(ctx, tx, "pg_try_advisory_xact_lock_shared")
}

func (l Lock) try(ctx context.Context, tx *Tx, function string) (bool, error) {
	return tx.Exists(ctx, fmt.Sprintf("SELECT WHERE %s(%d, %d)", function, l.Class, l.Key))
}

func (l Lock) call(function string) string {
	return fmt.Sprintf("SELECT %s(%d, %d)", function, l.Class, l.Key)
}

// Evict returns the statement that ends the other sessions which hold the lock.
func (l Lock) Evict() string {
	return "SELECT pg_terminate_backend(pid) " + holders(l.Class, fmt.Sprint(l.Key))
}

// EvictWriters returns the statement that ends the sessions which write any lane of any pipeline.
func EvictWriters() string {
	return "SELECT pg_terminate_backend(pid) " + holders(writeClass, "objid::bigint")
}

// EvictAsides returns the statement that ends the sessions which retry the feeds whose ids a query gives.
func EvictAsides(ids string) string {
	return "SELECT pg_terminate_backend(pid) " + holders(asideClass, "objid::bigint") +
		" AND objid::bigint IN (" + ids + ")"
}

// IsBeingWritten is the condition that another session writes the lane that an expression gives.
func IsBeingWritten(branch, lane string) string {
	return "EXISTS (SELECT " + holders(writeClass, fmt.Sprintf("%d + %s", branchKey(branch), lane)) + ")"
}

// holders picks the other sessions of this database that hold a lock.
func holders(class int, key string) string {
	return fmt.Sprintf(`FROM pg_catalog.pg_locks
		WHERE locktype = 'advisory' AND granted AND (classid, objid::bigint, objsubid) = (%d, %s, 2)
		AND pid <> pg_backend_pid()
		AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`, class, key)
}
