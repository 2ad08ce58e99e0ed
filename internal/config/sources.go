package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// MaxSources is the most that a pipeline may have. Each takes connections and memory of its own.
const MaxSources = 128

// sourceName leaves out the dot and the slash, which set it off in the names of topics and of shards.
var sourceName = regexp.MustCompile(`^[\w-]{1,40}$`)

// IsSourceName reports whether a source could have a name.
func IsSourceName(name string) bool { return sourceName.MatchString(name) }

// SourceNames lists the sources in order. The one under "source:" has the empty name.
func (c *Config) SourceNames() []string {
	if c.Sources == nil {
		return []string{""}
	}
	return slices.Sorted(maps.Keys(c.Sources))
}

// HasSource reports whether a source is configured.
func (c *Config) HasSource(name string) bool {
	_, listed := c.Sources[name]
	return listed || name == "" && c.Sources == nil
}

// For returns the configuration as one source sees it: with that as its Source, and only the entries that take tables
// from there.
func (c *Config) For(source string) *Config {
	own := *c
	own.SourceName = source
	if c.Sources != nil {
		own.Source = c.Sources[source]
	}
	own.Tables = slices.DeleteFunc(slices.Clone(c.Tables), func(t Table) bool { return !slices.Contains(t.From, source) })
	return &own
}

// Qualify puts the name of a source, if it has one, in front of that of one of its tables.
func Qualify(source, table string) string {
	if source == "" {
		return table
	}
	return source + "/" + table
}

func (c *Config) validateSources(d *document) {
	if c.Sources == nil {
		c.Source.validateSource(d, "source")
		if len(d.sources) > 0 {
			d.fault("source", `has no name for --source to choose it by; leave that out, or use "sources:"`)
		}
		return
	}
	switch {
	case c.Source != Endpoint{}:
		d.fault("sources", `cannot be used together with source; move that under sources, with a name`)
	case len(c.Sources) == 0:
		d.fault("sources", "is empty; name each server, as in east: {url: mysql://cdcd@db1}")
	case len(c.Sources) > MaxSources:
		d.fault("sources", "has %d, and a pipeline takes up to %d; split them over several", len(c.Sources), MaxSources)
		return
	}
	folded := map[string]bool{}
	for _, name := range c.SourceNames() {
		path := "sources." + name
		if !sourceName.MatchString(name) {
			d.fault(path, "name it with up to 40 letters, digits, dashes and underscores")
		}
		if folded[strings.ToLower(name)] {
			d.fault(path, "differs from another name only in letter case; rename one")
		}
		folded[strings.ToLower(name)] = true
		source := c.Sources[name]
		source.validateSource(d, path)
		c.Sources[name] = source
	}
	for _, name := range d.sources {
		if !c.HasSource(name) {
			d.fault("sources", "has no %s, which --source names; its names are %s", name, strings.Join(c.SourceNames(), ", "))
		}
	}
}

func (e *Endpoint) validateSource(d *document, path string) {
	e.validate(d, path, "mysql://cdcd@db:3306", "mysql")
	e.BytesPerSecond = d.rate(path+".read_rate", e.ReadRate)
}

// validateFrom leaves From in order, with every source if it names none.
func (t *Table) validateFrom(d *document, path string, c *Config) {
	for _, name := range t.From {
		switch {
		case c.Sources == nil:
			d.fault(path+".from", `names a source, and the only one has no name; put it under "sources:", or remove this`)
		case !c.HasSource(name):
			d.fault(path+".from", "%q is not one of the sources %s", name, strings.Join(c.SourceNames(), ", "))
		}
	}
	if t.From != nil && len(t.From) == 0 {
		d.fault(path+".from", "is empty; name some sources, or remove it for all")
	}
	if t.From == nil {
		t.From = c.SourceNames()
	}
	t.From = slices.Compact(slices.Sorted(slices.Values(t.From)))
}
