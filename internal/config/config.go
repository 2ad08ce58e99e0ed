// Package config reads and validates the YAML file.
package config

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // midnight must not depend on the host's zone files
)

// Config is a validated configuration.
type Config struct {
	Name   string   `yaml:"name"`
	Source Endpoint `yaml:"source"`
	// Sources stands in place of Source, by name.
	Sources  map[string]Endpoint `yaml:"sources"`
	Sink     Endpoint            `yaml:"sink"`
	Timezone string              `yaml:"timezone"`
	Tables   []Table             `yaml:"tables"`
	History  History             `yaml:"history"`
	Kafka    *Kafka              `yaml:"kafka"`
	HTTP     HTTP                `yaml:"http"`
	Log      Log                 `yaml:"log"`

	Zone *time.Location `yaml:"-"`
	// SourceName is that of Source, in a result of For.
	SourceName string `yaml:"-"`
	// ReadAt is when the file was read.
	ReadAt time.Time `yaml:"-"`
	// Merges holds, for the Target of each merged entry, the names of the sources that write to it.
	Merges map[string][]string `yaml:"-"`
	// merged holds histories that are merged whatever their entries say now.
	merged map[string]bool
	// foldsCase is set in a result of FoldCase.
	foldsCase bool
}

// Endpoint is a database server.
type Endpoint struct {
	URL      string `yaml:"url"`
	Password string `yaml:"password"`
	// PasswordFile has been read into Password.
	PasswordFile string `yaml:"password_file"`
	// AllowBinlogFilters, for the source only, accepts binlog-do-db and binlog-ignore-db.
	AllowBinlogFilters bool `yaml:"allow_binlog_filters"`
	// ReadRate, for the source only, limits how fast its tables are read. It has been read into BytesPerSecond,
	// which is 0 for no limit.
	ReadRate       string `yaml:"read_rate"`
	BytesPerSecond int64  `yaml:"-"`
}

// HTTP says where to serve metrics and the status page, if anywhere.
type HTTP struct {
	Listen string `yaml:"listen"`
}

// Log says how to log.
type Log struct {
	Format string `yaml:"format"`
	Level  string `yaml:"level"`
}

var pipelineName = regexp.MustCompile(`^[\w.-]{1,40}$`)

// validate fills in the defaults and reports each fault at its path in the file.
func (c *Config) validate(d *document) {
	if c.Name == "" {
		c.Name = "default"
	}
	if !pipelineName.MatchString(c.Name) {
		d.fault("name", "use up to 40 letters, digits, dots, dashes and underscores")
	}
	c.validateSources(d)
	c.Sink.validate(d, "sink", "postgres://cdcd@dw/warehouse", "postgres", "postgresql")
	if c.Sink.AllowBinlogFilters {
		d.fault("sink.allow_binlog_filters", "belongs in the source block")
	}
	if c.Sink.ReadRate != "" {
		d.fault("sink.read_rate", "belongs in the source block")
	}

	c.validateTimezone(d)

	c.History.validate(d, "history", defaultHistory)
	c.validateTables(d)
	if c.Kafka != nil {
		c.Kafka.validate(d, c)
	}
	if c.HTTP.Listen != "" {
		d.address("http.listen", c.HTTP.Listen, "127.0.0.1:9187")
	}
	c.Log = Log{Format: cmp.Or(c.Log.Format, "text"), Level: cmp.Or(c.Log.Level, "info")}
	d.choice("log.format", &c.Log.Format, "text", "json")
	d.choice("log.level", &c.Log.Level, "info", "warn", "error")
}

func (c *Config) validateTimezone(d *document) {
	if c.Timezone == "" {
		d.fault("timezone", "is required, since it says where midnight is; write a name such as Asia/Shanghai or UTC")
		return
	}
	zone, err := time.LoadLocation(c.Timezone)
	if err != nil || c.Timezone == "Local" {
		d.fault("timezone", "%q is not an IANA time zone; write a name such as Asia/Shanghai or UTC", c.Timezone)
	}
	c.Zone = zone
}

func (e *Endpoint) validate(d *document, path, example string, schemes ...string) {
	d.secret(path, &e.Password, e.PasswordFile)
	// The parser's own error would quote the password.
	u, err := url.Parse(e.URL)
	switch {
	case e.URL == "":
		d.fault(path+".url", "is required; write one such as %s", example)
	case err != nil || u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@"):
		// Part of a password would otherwise be taken for the host, and looked up and printed.
		d.fault(path+".url", "is not a URL such as %s; percent-encode the password, or put it in %s.password", example, path)
	case !slices.Contains(schemes, u.Scheme):
		d.fault(path+".url", "must begin with %s://", schemes[0])
	}
}

// Error is a fault of the configuration, which the user must mend.
type Error struct{ error }

// Errorf formats an Error.
func Errorf(format string, args ...any) error { return Error{fmt.Errorf(format, args...)} }
