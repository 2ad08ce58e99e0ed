package sink

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

// The lease only keeps a standby from wasting effort; exactness rests on the fence.
// It is an advisory lock in a transaction that holds no snapshot, so it goes the
// moment its holder dies, and within leaseTimeout if the holder hangs.

// Classes of advisory lock.
const (
	installLock = 0x63646300 + iota
	leaseLock
	writeLock
	overlapLock
)

const leaseTimeout = 15 * time.Second

// lockKey leaves the low bits to the lane.
func (s *Sink) lockKey(lane int) int {
	return int(crc32.ChecksumIEEE([]byte(s.pipeline))>>7)<<6 + lane
}

// holders picks the other sessions that hold a lock.
func holders(class int, key any) string {
	return fmt.Sprintf(`FROM pg_catalog.pg_locks
		WHERE locktype = 'advisory' AND granted AND (classid, objid::bigint, objsubid) = (%d, %v, 2) AND pid <> pg_backend_pid()
		AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`, class, key)
}

// evict returns the statement that ends the sessions which hold a lock.
func (s *Sink) evict(class, lane int) string {
	return "SELECT pg_terminate_backend(pid) " + holders(class, s.lockKey(lane))
}

// Lease tries to make this connection the pipeline's leader. With force, it takes the place of the present one.
func (s *Sink) Lease(ctx context.Context, force bool) (bool, error) {
	s.queue("BEGIN ISOLATION LEVEL READ COMMITTED", fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d", leaseTimeout.Milliseconds()))
	if s.version >= 17 {
		s.queue("SET LOCAL transaction_timeout = 0")
	}
	if force {
		return true, s.run(ctx, s.evict(leaseLock, 0), fmt.Sprintf("SELECT pg_advisory_xact_lock(%d, %d)", leaseLock, s.lockKey(0)))
	}
	r, err := s.exec(ctx, fmt.Sprintf("SELECT pg_try_advisory_xact_lock(%d, %d)::int", leaseLock, s.lockKey(0)))
	if err != nil || r.number(0) == 1 {
		return err == nil, err
	}
	return false, s.run(ctx, "ROLLBACK")
}

// Hold keeps the lease until ctx ends or it is lost.
func (s *Sink) Hold(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(leaseTimeout / 10):
		}
		ping, cancel := context.WithTimeout(ctx, leaseTimeout)
		err := s.run(ping, "SELECT")
		if cancel(); err != nil && ctx.Err() == nil {
			return errors.New("sink: the lease was lost: " + err.Error())
		}
	}
}
