package capture

import (
	"cdcd/internal/capture/mysql"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// status returns what users should see of a feed.
func (b *batcher) status(f *Feed) change.Status {
	at := b.ledger.store.cursorOf(f)
	status := change.Status{Source: f.Source.String(), State: change.Live, Created: f.Created, Shard: f.Shard}
	if f.Loaded {
		// A day that has been called complete stays so, even if it may yet become a gap.
		status.Complete = max(f.calendar.Complete(f.firstOpenPeriod(at)).Date(), f.Status.Complete)
	}
	// A first load that is being retried takes a new cursor each time, and loses nothing by waiting.
	if f.Cursor != front && (f.Loaded || f.trouble == nil) {
		status.At = at.Time.Unix()
		if retention := b.source.Retention(); retention > 0 {
			status.Expires = at.Time.Add(retention).Unix()
		}
	}
	switch {
	case f.Skipped:
		status.State, status.Reason, status.Unconfigured = change.Dropped, `it is listed under "skip:"`, f.entry == nil
	case f.entry == nil && f.isShard() && f.Loaded && at.Catalog.Tables[f.Source] == nil && !f.wantsSnapshot():
		status.State, status.Unconfigured = change.Dropped, true // its chains are closed, so it holds nothing back
	case f.trouble != nil && !f.trouble.waits:
		status.State, status.Reason = change.Stopped, f.trouble.reason
		status.Unconfigured = f.entry == nil
		return status
	case f.trouble != nil:
		status.Reason, status.Waits = f.trouble.reason, true
		if !f.Loaded {
			status.State = change.Loading
		}
	case f.state == queued || f.state == snapshotting:
		status.State, status.Reason = change.Loading, f.Snapshot.Reason
		progress := f.Snapshot.progress()
		status.Read, status.Estimate, status.Began = progress.Rows, progress.Estimate, progress.Began
	case at.Catalog.Tables[f.Source] == nil && (f.Loaded || f.entry.IsPattern()):
		status.State = change.Dropped
	case f.state == absent:
		status.State, status.Reason = change.Stopped, absentReason(b.source, f.entry)
	case f.ExactFrom != nil || f.Status.State == change.Loading && f.Cursor != front:
		status.State, status.Reason = change.Loading, "catching up"
	case f.tied:
		status.Reason = "it waits for a table that shares its cascades"
	case f.Cursor != front:
		status.Reason = "catching up"
	case f.Unconfirmed != 0 && !f.confirmAfter.IsZero():
		status.Reason = "no day completes until its last DDL is confirmed, which waits for a lock or more DDL at the source"
	case b.clock.stalled != "":
		status.Reason = "no day completes while " + b.clock.stalled
	}
	if f.Shortened != nil && status.Reason == "" {
		status.Reason = f.Shortened.announcement(b.ledger.zone)
	}
	return status
}

// absentReason says what to do about an entry that names a table which the source does not show.
func absentReason(source *mysql.Source, entry *config.Table) string {
	reason := source.AbsentReason(tableOf(entry))
	if len(entry.From) > 1 {
		reason += `; if only other sources have it, name those under "from:"`
	}
	return reason
}
