package pipeline

import (
	"context"
	"time"

	"cdcd/internal/poll"
	"cdcd/internal/sink"
	"cdcd/internal/sink/pg"
)

// election is a part's bid for the lead. Any number of processes may run a pipeline: one leads each part, and the
// others wait as standbys.
//
// Exactness does not depend on the election. Two leaders at once only waste effort, because every write is fenced: in
// PostgreSQL by the lane's token, and in Kafka by the capture's epoch.
//
// Order: a process first wins the election, then raises the fence, and only then reads the checkpoint. It works until
// it fails or loses the lead, and bids again like any other.
//
// Reason: without an election, two processes would fence each other in turn, and neither would get on. What is bid for
// depends on what the part can reach. Those that write to the sink take its lease (withLease). Capture into Kafka must
// outlast an outage of the sink, so it waits until the topic shows no living writer. Appliers of several partitions
// need no leader, since their consumer group divides the work.
type election struct {
	part string
	// announce logs that the part has become a standby, which it does when it has lost more than graceRounds.
	announce    func()
	graceRounds int
	// longestPause bounds the time between two rounds.
	longestPause time.Duration
	// won is one round.
	won func() (bool, error)
	// finished, if set, reports whether the leader has done the work of a run that is meant to end.
	finished func() (bool, error)
}

// awaitLead waits until the part leads. It returns false if there is no more need to.
func (b *branch) awaitLead(ctx context.Context, e election) (leads bool, err error) {
	lost := 0
	err = poll.Until(ctx, e.longestPause/10, e.longestPause, func() (bool, error) {
		var err error
		leads, err = e.won()
		if leads || err != nil {
			return true, err
		}
		lost++
		if lost == e.graceRounds+1 {
			e.announce()
			b.daemon.noteTried(b.daemon.config(), b.name, false)
			b.observer.Standby(e.part, true)
		}
		if b.once && lost > e.graceRounds && e.finished != nil {
			return e.finished()
		}
		return false, nil
	})
	if err != nil || !leads {
		return false, err
	}
	b.observer.Standby(e.part, false)
	return true, nil
}

// leaseBid says how a part bids for the sink's lease.
type leaseBid struct {
	part string
	// force takes the lease from its holder.
	force bool
	// finished is the election's.
	finished func(*pg.Conn) (bool, error)
}

// withLease runs work while this process holds the pipeline's lease, and cancels it if the lease is lost.
func (b *branch) withLease(ctx context.Context, claim leaseBid, work func(context.Context) error) error {
	conn, err := b.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := sink.Install(ctx, conn); err != nil {
		return err
	}
	var lease *pg.Lease
	e := election{
		part:         claim.part,
		announce:     func() { b.log.Info("another process leads this pipeline; waiting as a standby", "part", claim.part) },
		graceRounds:  2, // a leader that has just ended takes a moment to let go
		longestPause: 500 * time.Millisecond,
		won: func() (_ bool, err error) {
			lease, err = conn.TryLease(ctx, string(b.catalog), claim.force)
			return lease != nil, err
		},
	}
	if claim.finished != nil {
		e.finished = func() (bool, error) { return claim.finished(conn) }
	}
	if leads, err := b.awaitLead(ctx, e); !leads {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	released := make(chan struct{})
	go func() {
		cancel(lease.Keep(ctx))
		close(released)
	}()
	err = work(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	<-released
	return err
}
