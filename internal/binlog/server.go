// Package binlog is all of MySQL: connections, the stream of transactions, table
// definitions, and reading tables. It only ever reads from the source.
package binlog

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"cdcd/internal/binlog/jsondoc"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/config"
)

// Server is a source server. It is safe for concurrent use.
type Server struct {
	address
	// ID tells this server from the others of its replication group.
	ID      string
	MariaDB bool
	// Variables holds the server's settings as they were at Connect.
	Variables map[string]string
	style     jsondoc.Style

	// lockWait is how long statements wait for a table that another session has locked.
	lockWait time.Duration
	// charsets maps names to *value.Charset.
	charsets  *sync.Map
	retention *retention
	shared    *shared
	commits   xaCommits
	targets   targetCache

	mu     sync.Mutex
	idle   []*conn
	closed bool
	// heartbeats holds what the last ticks saw of MariaDB's replication channels.
	heartbeats map[string]heartbeat
}

// Connect opens a source and learns its settings.
func Connect(ctx context.Context, endpoint config.Endpoint) (*Server, error) {
	a, err := parseAddress(endpoint)
	if err != nil {
		return nil, err
	}
	s := &Server{
		address:   a,
		Variables: map[string]string{},
		lockWait:  patientLockWait,
		charsets:  &sync.Map{},
		retention: &retention{},
	}
	c, err := s.dial(ctx)
	if err != nil && s.optionalTLS && strings.Contains(strings.ToLower(err.Error()), "tls") {
		s.tls = nil
		c, err = s.dial(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.idle = append(s.idle, c)
	rows, err := s.Query(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN (
		'version', 'server_uuid', 'server_id', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_metadata',
		'gtid_mode', 'binlog_order_commits', 'log_slave_updates', 'log_replica_updates', 'lower_case_table_names',
		'group_replication_group_name', 'binlog_expire_logs_seconds', 'expire_logs_days', 'time_zone',
		'system_time_zone', 'explicit_defaults_for_timestamp', 'rds_release_date',
		'server_uid', 'hostname', 'port', 'datadir')`)
	if err != nil {
		s.Close()
		return nil, err
	}
	for _, row := range rows {
		s.Variables[row["variable_name"]] = row["value"]
	}
	s.MariaDB = strings.Contains(s.Variables["version"], "MariaDB")
	s.ID = s.Variables[s.idVariable()]
	s.retention.configure(s.Variables)
	s.shared = sharedOf(s.host, s.ID)
	s.shared.throttle.set(endpoint.BytesPerSecond)
	if !s.MariaDB && s.atLeast("5.7.8") && !s.atLeast("8.0.4") {
		if rows, err = s.Query(ctx, "SELECT JSON_ARRAY(1e0) AS printed"); err != nil {
			s.Close()
			return nil, err
		}
		s.style.BareDoubles = rows[0]["printed"] == "[1]"
	}
	return s, nil
}

// WithoutLockWait returns the same server on connections of its own, whose statements give up on a locked table as
// soon as the server lets them. IsLocked is true of their error then.
func (s *Server) WithoutLockWait() *Server {
	return &Server{address: s.address, ID: s.ID, MariaDB: s.MariaDB, Variables: s.Variables, style: s.style,
		charsets: s.charsets, retention: s.retention, shared: s.shared, lockWait: impatientLockWait}
}

// Close ends the idle connections.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.idle {
		_ = c.Quit()
	}
	s.idle = nil
	s.closed = true
}

// FoldsCase reports whether the server ignores letter case in table names.
func (s *Server) FoldsCase() bool { return s.Variables["lower_case_table_names"] != "0" }

// isAlibaba reports whether the server is Alibaba Cloud's RDS, which has a variable for its own version.
func (s *Server) isAlibaba() bool { return s.Variables["rds_release_date"] != "" }

// idVariable returns the name of the variable that holds the server's ID.
func (s *Server) idVariable() string {
	if s.MariaDB {
		return "server_id"
	}
	return "server_uuid"
}

// atLeast reports whether the server has this version or a later one.
func (s *Server) atLeast(version string) bool {
	number, _, _ := strings.Cut(s.Variables["version"], "-")
	order, err := mysql.CompareServerVersions(number, version)
	return err == nil && order >= 0
}

func (s *Server) name(database, table string) schema.Name {
	if s.FoldsCase() {
		database, table = strings.ToLower(database), strings.ToLower(table)
	}
	return schema.Name{Database: database, Table: table}
}
