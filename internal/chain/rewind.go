package chain

import (
	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// Rewind holds the statements of sql/rewind.sql, which take a table back to the beginning of a day.
type Rewind struct {
	*Terms
	// Midnight is the instant at which the day begins. Period is the same as a bound, and ClosingEnd the
	// end of the versions that it closed.
	Midnight, Period, ClosingEnd string
}

// NewRewind returns the statements for a day.
func NewRewind(t *Terms, day change.Period) Rewind {
	first := t.Calendar.First(day)
	return Rewind{
		Terms:      t,
		Midnight:   quote.Instant(t.Calendar.Midnight(day)),
		Period:     t.Bound(first.Time()),
		ClosingEnd: t.Bound(t.End(first)),
	}
}

// Count returns the number of rows that Remove would delete, and of the versions that Reopen would open.
func (r Rewind) Count() string { return render("count rewound", r) }

// CountByShard returns each shard that either would change, with the number of rows that Remove would delete.
func (r Rewind) CountByShard() string { return render("count rewound by shard", r) }

// Remove deletes what the day and those after it have added.
func (r Rewind) Remove() string { return render("remove rewound", r) }

// Reopen opens the versions that those days have closed.
func (r Rewind) Reopen() string { return render("reopen rewound", r) }
