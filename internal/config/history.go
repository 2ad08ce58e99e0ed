package config

import (
	"cmp"
	"slices"
)

// History holds the conventions of a history table.
type History struct {
	Grain    string  `yaml:"grain"`
	Interval string  `yaml:"interval"`
	OpenEnd  string  `yaml:"open_end"`
	FirstDay string  `yaml:"first_day"`
	Backfill *bool   `yaml:"backfill"`
	Keep     string  `yaml:"keep"`
	Recent   string  `yaml:"recent"`
	Columns  Columns `yaml:"columns"`

	// KeepDays and RecentDays are Keep and Recent as numbers.
	KeepDays, RecentDays int
}

// Columns names the columns that cdcd adds.
type Columns struct {
	ValidFrom string `yaml:"valid_from"`
	ValidTo   string `yaml:"valid_to"`
	IsCurrent string `yaml:"is_current"`
	VersionID string `yaml:"version_id"`
	// Shard is only used in a merged history.
	Shard string `yaml:"shard"`
}

var defaultHistory = History{
	Grain: "day", Interval: "half-open", OpenEnd: "9999-12-31", Recent: "90d", Backfill: new(false),
	Columns: Columns{ValidFrom: "valid_from", ValidTo: "valid_to", IsCurrent: "is_current", Shard: "shard"},
}

// inherit fills what is not set from the enclosing block.
func (h *History) inherit(base History) {
	h.Grain = cmp.Or(h.Grain, base.Grain)
	h.Interval = cmp.Or(h.Interval, base.Interval)
	h.OpenEnd = cmp.Or(h.OpenEnd, base.OpenEnd)
	h.FirstDay = cmp.Or(h.FirstDay, base.FirstDay)
	h.Backfill = cmp.Or(h.Backfill, base.Backfill)
	h.Keep = cmp.Or(h.Keep, base.Keep)
	h.Recent = cmp.Or(h.Recent, base.Recent)
	h.Columns.ValidFrom = cmp.Or(h.Columns.ValidFrom, base.Columns.ValidFrom)
	h.Columns.ValidTo = cmp.Or(h.Columns.ValidTo, base.Columns.ValidTo)
	h.Columns.IsCurrent = cmp.Or(h.Columns.IsCurrent, base.Columns.IsCurrent)
	h.Columns.VersionID = cmp.Or(h.Columns.VersionID, base.Columns.VersionID)
	h.Columns.Shard = cmp.Or(h.Columns.Shard, base.Columns.Shard)
}

func (h *History) validate(d *document, path string, base History) {
	h.inherit(base)
	h.KeepDays = d.days(path+".keep", &h.Keep)
	h.RecentDays = d.days(path+".recent", &h.Recent)
	d.choice(path+".grain", &h.Grain, "month", "day", "hour", "minute")
	d.choice(path+".interval", &h.Interval, "half-open", "closed")
	d.date(path+".first_day", &h.FirstDay)
	if d.date(path+".open_end", &h.OpenEnd) && h.OpenEnd < "2099" {
		d.fault(path+".open_end", "%s is too near; open versions must end in 2099 or later", h.OpenEnd)
	}
	names := []string{"raw_values"}
	for _, name := range []string{h.Columns.ValidFrom, h.Columns.ValidTo, h.Columns.IsCurrent, h.Columns.VersionID} {
		if len(name) > 63 || slices.Contains(names, name) {
			d.fault(path+".columns", "%q is taken or longer than 63 bytes; choose another name", name)
		}
		names = append(names, name)
	}
}
