package capture

import (
	"context"
	"time"

	"cdcd/internal/capture/mysql"
)

const (
	tickEvery = time.Second
	// tickMargin allows for a commit that has taken its time but is not yet in the binlog.
	tickMargin = 2 * time.Second
	// heartbeatPatience is how long a single run waits for the heartbeat with which a replica's day completes.
	// They come every 30 seconds by default.
	heartbeatPatience = 35 * time.Second
)

// clock moves the running cursor's time. That time dates commits and completes days, and never goes back. So it
// moves only on evidence: a commit whose time can be believed, or a tick that proves that no earlier commit is to
// come. Where a commit cannot be given its own day, the days concerned become a gap.
type clock struct {
	ledger     *ledger
	membership *membership
	began      time.Time

	// unreached holds the oldest and the newest of the ticks that the stream has yet to reach. Keeping the oldest
	// lets a stream that is always a little behind reach one.
	unreached []mysql.Tick
	latest    mysql.Tick
	// stalled says why ticks complete no day; "" if they do.
	stalled string
	// unproven is set while only a replica's next heartbeat would complete one.
	unproven bool
	// anyUndated is set if a feed may have commits whose time could not be believed.
	anyUndated bool
}

func newClock(l *ledger, m *membership, first mysql.Tick) *clock {
	return &clock{
		ledger: l, membership: m, began: time.Now(), unreached: []mysql.Tick{first}, latest: first, anyUndated: true,
	}
}

// keepTicking samples the source until ctx ends.
func keepTicking(ctx context.Context, source *mysql.Source, ticks chan<- mysql.Tick) error {
	for {
		select {
		case <-time.After(tickEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
		tick, err := source.Tick(ctx)
		if err != nil {
			return err
		}
		if err := send(ctx, ticks, tick); err != nil {
			return err
		}
	}
}

func (c *clock) receive(tick mysql.Tick) {
	c.latest = tick
	c.unreached = append(c.unreached[:min(len(c.unreached), 1)], tick)
}

// lag returns how far the front cursor is behind the source.
func (c *clock) lag() time.Duration {
	if len(c.unreached) == 0 {
		return 0
	}
	return max(0, c.latest.Time.Sub(c.ledger.store.Cursors[front].Time))
}

// inBacklog reports whether the front stream is more than one tick behind the source.
func (c *clock) inBacklog() bool { return len(c.unreached) > 1 }

// reachTick takes the oldest tick if the front stream has caught up with it, and reports whether it has.
func (c *clock) reachTick() bool {
	running := c.ledger.running
	if len(c.unreached) == 0 || !running.Position.Covers(c.unreached[0].Head) {
		return false
	}
	tick := c.unreached[0]
	c.unreached = c.unreached[1:]
	c.ledger.store.NotDurable, c.ledger.stirred = tick.NotDurable, true
	if mysql.Ahead(tick.Clock) {
		c.setStalled(mysql.ClockAhead)
		return true
	}
	c.setStalled(tick.Stalled)
	if !tick.CompleteBefore.IsZero() {
		now := tick.CompleteBefore.Add(-tickMargin)
		c.settleUndated(now)
		if now.After(running.Time) {
			c.membership.beforeTime(front, now)
			c.ledger.noteDayStart(now)
			running.Time = now
		}
	}
	c.membership.onCaughtUp()
	days := c.ledger.days()
	newDay := days.Period(tick.Time.Add(-tickMargin)) > days.Period(running.Time)
	c.unproven = tick.Replica && tick.Stalled == "" && newDay
	return true
}

// awaitsHeartbeat reports whether a single run should wait for proof that a day is complete.
func (c *clock) awaitsHeartbeat() bool { return c.unproven && time.Since(c.began) < heartbeatPatience }

func (c *clock) setStalled(cause string) {
	if cause == c.stalled {
		return
	}
	c.stalled = cause
	if cause != "" {
		c.ledger.log.Warn("no day completes", "cause", cause)
	} else {
		c.ledger.log.Info("days complete again")
	}
}

// minute numbers the minutes. No period begins inside one, so comparing them spares most work with the calendar.
func minute(t time.Time) int64 { return t.Unix() / 60 }

// beforeCommit comes just before the running cursor moves on to a commit's time.
func (c *clock) beforeCommit(next time.Time) {
	now := c.ledger.running.Time
	if minute(next) != minute(now) {
		c.ledger.noteDayStart(next)
	}
	if next.After(now) {
		c.settleUndated(next)
	}
}

// afterCommit deals with a transaction that may count for another period than its own.
func (c *clock) afterCommit(t *mysql.Transaction, move *mysql.Move) {
	late := !move.Due.IsZero() && minute(move.Due) < minute(move.Time)
	if !late && !move.Undated {
		return
	}
	for _, name := range move.ChangedTables(t) {
		for _, f := range c.ledger.store.feedsOf(name) {
			switch period := f.calendar.Period(move.Time); {
			case f.Cursor != c.ledger.runningID || !f.Loaded:
			case late:
				first := max(f.calendar.Period(move.Due), f.First)
				c.ledger.recordGap(f, f.calendar.Gap(first, period, "a commit from another server arrived after its day"))
			case f.Undated == 0:
				f.Undated = period
				c.anyUndated = true
			}
		}
	}
}

// settleUndated takes the first time that can be believed after some commits that had none. They may belong to any
// period up to its own.
func (c *clock) settleUndated(now time.Time) {
	if !c.anyUndated {
		return
	}
	c.anyUndated = false
	for _, f := range c.ledger.store.all() {
		switch {
		case f.Undated == 0:
		case f.Cursor != c.ledger.runningID:
			c.anyUndated = true
		default:
			const reason = "commits while the source's clock was ahead"
			c.ledger.recordGap(f, f.calendar.Gap(f.Undated, f.calendar.Period(now), reason))
			f.Undated = 0
		}
	}
}
