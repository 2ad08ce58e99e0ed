package binlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"

	"cdcd/internal/binlog/ddl"
	"cdcd/internal/binlog/schema"
)

// Describe returns the present definitions of the tables in the chosen databases,
// and in every database from which a cascade can reach them. A table that is locked or broken is unknown in it.
func (s *Server) Describe(ctx context.Context, covers func(database string) bool) (*schema.Catalog, error) {
	return s.DescribeRest(ctx, covers, schema.NewCatalog())
}

// DescribeRest is Describe, but takes the definitions that a catalog knows from there. Each of the others costs a
// query.
func (s *Server) DescribeRest(
	ctx context.Context, covers func(database string) bool, known *schema.Catalog,
) (*schema.Catalog, error) {
	rows, err := s.Query(ctx, `SELECT schema_name AS name, default_character_set_name AS charset,
		default_collation_name AS collation FROM information_schema.schemata`)
	if err != nil {
		return nil, err
	}
	catalog := schema.NewCatalog()
	// parents holds each table that can cascade into the catalog, and its database as a name without a table.
	parents := map[schema.Name]bool{}
	for more := true; more; {
		more = false
		for _, row := range rows {
			name := s.name(row["name"], "").Database
			_, listed := catalog.Databases[name]
			if listed || !covers(name) && !parents[schema.Name{Database: name}] {
				continue
			}
			more = true
			catalog.Databases[name] = schema.Database{
				Charset:   schema.CanonicalCharset(row["charset"]),
				Collation: row["collation"],
			}
			if err := s.describeDatabase(ctx, row["name"], known, catalog); err != nil {
				return nil, err
			}
		}
		for _, t := range catalog.Tables {
			for _, key := range t.ForeignKeys {
				if key.ChangesChildren() {
					parents[key.Parent] = true
					parents[schema.Name{Database: key.Parent.Database}] = true
				}
			}
		}
	}
	for name := range parents {
		if name.Table == "" || catalog.Tables[name] != nil {
			continue
		}
		hidden, err := s.Hidden(ctx, name)
		if err != nil && !IsTableError(err) {
			return nil, err
		}
		if hidden || err != nil {
			catalog.Tables[name] = schema.NewTable(name)
		} else if !catalog.Lists(name.Database) {
			catalog.Databases[name.Database] = schema.Database{}
		}
	}
	return catalog, nil
}

// Hidden reports whether a table that information_schema does not list may exist all the same.
// information_schema leaves out the tables for which the account has no grant.
func (s *Server) Hidden(ctx context.Context, name schema.Name) (bool, error) {
	_, err := s.showCreate(ctx, name)
	if IsDenied(err) {
		return true, nil
	}
	if IsUnopenable(err) {
		return false, nil
	}
	return false, err
}

func (s *Server) showCreate(ctx context.Context, name schema.Name) (string, error) {
	rows, err := s.queryTable(ctx, name, "SHOW CREATE TABLE "+name.Quote())
	if err != nil {
		return "", err
	}
	return rows[0]["create table"], nil
}

// CheckDefinition returns the error that keeps the server from giving a table's definition, if there is one.
func (s *Server) CheckDefinition(ctx context.Context, name schema.Name) error {
	_, err := s.showCreate(ctx, name)
	return err
}

// DescribeTable returns a table's present definition: nil if it does not exist, and unknown if it cannot be read.
// A passing fault, such as a lock, is a TableError.
func (s *Server) DescribeTable(ctx context.Context, name schema.Name) (*schema.Table, error) {
	tables, err := s.listTables(ctx, name, anyTable)
	if IsUnopenable(err) {
		return schema.NewTable(name), nil
	}
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		if t.Name != name {
			continue
		}
		err := s.completeTable(ctx, t)
		if IsUnopenable(err) || errors.Is(err, ddl.ErrUnparsed) {
			return schema.NewTable(name), nil
		}
		return t, err
	}
	if hidden, err := s.Hidden(ctx, name); !hidden {
		return nil, err
	}
	return schema.NewTable(name), nil
}

// describeDatabase adds the tables of a database to a catalog.
func (s *Server) describeDatabase(ctx context.Context, database string, known, catalog *schema.Catalog) error {
	isNew := func(t *schema.Table) bool { return !known.Tables[t.Name].Known() }
	tables, err := s.listTables(ctx, schema.Name{Database: database}, isNew)
	if IsTableError(err) {
		return s.describeOneByOne(ctx, database, catalog)
	}
	if err != nil {
		return err
	}
	described := slices.Collect(maps.Values(tables))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for i, t := range described {
		if !isNew(t) {
			described[i] = known.Tables[t.Name]
			continue
		}
		group.Go(func() error {
			err := s.completeTable(ctx, t)
			if IsTableError(err) || errors.Is(err, ddl.ErrUnparsed) {
				described[i], err = schema.NewTable(t.Name), nil
			}
			return err
		})
	}
	err = group.Wait()
	for _, t := range described {
		catalog.Tables[t.Name] = t
	}
	return err
}

// describeOneByOne is for a database in which some table has failed a query on them all.
func (s *Server) describeOneByOne(ctx context.Context, database string, catalog *schema.Catalog) error {
	// The server opens no table to give only the names.
	rows, err := s.Query(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = "+quote(database))
	if err != nil {
		return err
	}
	for _, row := range rows {
		name := s.name(database, row["table_name"])
		t, err := s.DescribeTable(ctx, name)
		if IsTableError(err) {
			t = schema.NewTable(name)
		} else if err != nil {
			return err
		}
		if t != nil {
			catalog.Tables[name] = t
		}
	}
	return nil
}

func anyTable(*schema.Table) bool { return true }

// listTables returns what information_schema tells of a table or, if the name has no table, of a whole database.
// If none of the tables is wanted, they get no columns and keys.
func (s *Server) listTables(
	ctx context.Context, of schema.Name, wanted func(*schema.Table) bool,
) (map[string]*schema.Table, error) {
	condition := "table_schema = " + quote(of.Database)
	if of.Table != "" {
		condition += " AND table_name = " + quote(of.Table)
	}
	tables := map[string]*schema.Table{}
	for _, part := range []struct {
		columns, from, rest string
		add                 func(*schema.Table, Row)
	}{
		{"table_schema, table_name, table_type, table_collation, engine", "tables",
			"AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')",
			func(_ *schema.Table, row Row) { tables[row["table_name"]] = s.newTable(row) }},
		{"*", "columns", "ORDER BY ordinal_position", s.addColumn},
		{"table_schema, table_name, index_name, column_name, index_type", "statistics",
			"AND non_unique = 0 ORDER BY index_name, seq_in_index", s.addKeyPart},
	} {
		rows, err := s.queryCatalog(ctx, of, fmt.Sprintf("SELECT %s FROM information_schema.%s WHERE %s %s",
			part.columns, part.from, condition, part.rest))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			t := tables[row["table_name"]]
			if s.name(row["table_schema"], "") == s.name(of.Database, "") && (t != nil || part.from == "tables") {
				part.add(t, row)
			}
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(tables)), wanted) {
			break
		}
	}
	return tables, nil
}

// queryCatalog is queryTable for information_schema. MariaDB and MySQL 5.7 leave a locked table out of the answer
// with only a warning, so that it would pass for one without keys. That is made an error.
func (s *Server) queryCatalog(ctx context.Context, name schema.Name, sql string) (rows []Row, err error) {
	if !s.MariaDB && s.atLeast("8.0.0") {
		return s.queryTable(ctx, name, sql)
	}
	err = s.withConn(ctx, func(c *conn) error {
		if rows, err = c.query(sql); err == nil {
			err = c.lockWarning()
		}
		return s.classifyError(blameTable(name, err))
	})
	return rows, err
}

// lockWarning returns, as an error, a warning that the last statement gave up on a lock.
func (c *conn) lockWarning() error {
	warnings, err := c.query("SHOW WARNINGS")
	for _, warning := range warnings {
		if warning["code"] == strconv.Itoa(mysql.ER_LOCK_WAIT_TIMEOUT) {
			return mysql.NewDefaultError(mysql.ER_LOCK_WAIT_TIMEOUT)
		}
	}
	return err
}

func (s *Server) newTable(row Row) *schema.Table {
	t := schema.NewTable(s.name(row["table_schema"], row["table_name"]))
	t.Collation = row["table_collation"]
	t.Versioned = row["table_type"] != "BASE TABLE"
	charset, _, _ := strings.Cut(t.Collation, "_")
	t.Charset = schema.CanonicalCharset(charset)
	if !schema.OrdinaryEngine(row["engine"]) {
		t.ForeignEngine = row["engine"]
	}
	return t
}

// completeTable adds what information_schema does not tell every account.
func (s *Server) completeTable(ctx context.Context, t *schema.Table) error {
	// An index on an expression has a part that is no column.
	t.Keys = slices.DeleteFunc(t.Keys, func(k schema.Key) bool { return slices.Contains(k.Columns, 0) })
	create, err := s.showCreate(ctx, t.Name)
	if err != nil {
		return err
	}
	// The CSV engine stores a FLOAT with fewer digits than the binlog has, and all else as it is logged.
	hasFloat := slices.ContainsFunc(t.Columns, func(c schema.Column) bool { return c.Kind() == schema.Float })
	if t.ForeignEngine == "CSV" && !hasFloat {
		t.ForeignEngine = ""
	}
	if t.ForeignEngine != "" {
		t.Parts = ddl.Parts(t.Name, create, s.FoldsCase())
	}
	return ddl.ForeignKeys(t, create, s.FoldsCase())
}

func (s *Server) addKeyPart(t *schema.Table, row Row) {
	name := row["index_name"]
	find := func() int { return slices.IndexFunc(t.Keys, func(k schema.Key) bool { return k.Name == name }) }
	if find() < 0 {
		t.AddKey(schema.Key{Name: name})
		if s.MariaDB && row["index_type"] == "HASH" {
			t.Hashes++
		}
	}
	id := 0
	if ids := t.IDs([]string{row["column_name"]}); ids != nil {
		id = ids[0]
	}
	t.Keys[find()].Columns = append(t.Keys[find()].Columns, id)
}
