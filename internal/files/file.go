package files

import (
	"bufio"
	"compress/gzip"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cdcd/internal/change"
)

// Column is a column that a file may fill.
type Column struct {
	// Names are those that it may go by, in lower case. Source is its key in raw_values.
	Names  []string
	Source string
	Type   change.Type
	Key    bool
	// Hint says what to do if the input lacks it.
	Hint string
}

// textual reports whether an empty value can be one of the column's own.
func (c *Column) textual() bool { return c.Type == change.Text || c.Type == change.Bytea }

// Options settle what a file itself leaves open.
type Options struct {
	// Null is the mark for NULL; nil to tell from the file.
	Null *string
	// Escapes is "yes" if a backslash escapes the next character, "no" if it is itself, or empty.
	Escapes string
	// Quotes is "yes" if double quotes enclose a value, "no" if they are part of it, or empty.
	Quotes string
	// DateOrder is "dmy" or "mdy" for dates that do not begin with the year.
	DateOrder    string
	DecimalComma bool
	// Skip names the columns to pass over.
	Skip []string
	// Excluded, if set, picks more of them.
	Excluded func(name string) bool
}

// File is an open snapshot.
type File struct {
	Options
	scanner
	file    *os.File
	columns []Column
	// Given holds the index of each column that the file fills.
	Given []int
	// at holds the index in a row of the file of each Given column.
	at []int
	// width is the number of values in a row.
	width int
	// null is the mark for NULL, if one is known.
	null []byte
	// quotesNull is set if the writer encloses even NULL, so that "" may be either that or empty text.
	quotesNull bool
	// undecided says what the head of the file has left open.
	undecided undecided
	// lines maps the rows written to lines of the file.
	lines []lineShift
}

// lineShift says that from a row on, counted from 1, the line number is so much greater than the row number.
type lineShift struct{ row, by int }

const (
	// sampleSize is how much of a file its dialect is told from.
	sampleSize = 1 << 20
	// maxTitle is how many lines may stand above the header.
	maxTitle = 20
	// hiveSeparator is Ctrl-A, Hive's default.
	hiveSeparator = 1
)

// Open finds a file's dialect and its header.
func Open(path string, columns []Column, options Options) (f *File, err error) {
	f = &File{Options: options, columns: columns}
	if f.file, err = os.Open(path); err != nil {
		return nil, err
	}
	var in io.Reader = f.file
	if strings.HasSuffix(strings.ToLower(path), ".gz") {
		in, err = gzip.NewReader(bufio.NewReaderSize(in, sampleSize))
	}
	if err == nil {
		f.in = bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), sampleSize)
		err = f.readHeader()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close closes the file.
func (f *File) Close() { _ = f.file.Close() }
