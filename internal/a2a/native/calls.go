package native

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ebitengine/purego"
)

// Calls keeps the first failure among the functions that it has bound, and skips them from then on, so
// that a series of calls needs one check. It serves one goroutine.
type Calls struct{ failure error }

// Failure is a status other than zero.
type Failure struct {
	Symbol, Text string
	Code         int32
}

func (f *Failure) Error() string { return fmt.Sprintf("%s: %s (error %d)", f.Symbol, f.Text, f.Code) }

// Err returns the first failure since it was last called.
func (c *Calls) Err() (err error) {
	err, c.failure = c.failure, nil
	return err
}

// Failed tells whether Err has something to return.
func (c *Calls) Failed() bool { return c.failure != nil }

// Load opens a library and binds it.
func (c *Calls) Load(functions any, describe *func(code int32) string, what string, files ...string) error {
	library, err := Load(what, files...)
	if err != nil {
		return err
	}
	return c.Bind(library, functions, describe)
}

// Bind fills each function of a struct from its tag, which lists its symbols, the preferred first. One
// that is declared with no result returns a status in C, which describe puts into words.
func (c *Calls) Bind(library *Library, functions any, describe *func(code int32) string) error {
	for field, value := range reflect.ValueOf(functions).Elem().Fields() {
		if field.Tag.Get("c") == "" {
			continue
		}
		symbols := strings.Split(field.Tag.Get("c"), ",")
		address, err := library.Address(symbols...)
		if err != nil {
			return err
		}
		if field.Type.NumOut() > 0 {
			purego.RegisterFunc(value.Addr().Interface(), address)
			continue
		}
		function := reflect.New(reflect.FuncOf(slices.Collect(field.Type.Ins()), []reflect.Type{reflect.TypeFor[int32]()}, false))
		purego.RegisterFunc(function.Interface(), address)
		value.Set(reflect.MakeFunc(field.Type, func(args []reflect.Value) []reflect.Value {
			if c.failure == nil {
				if code := int32(function.Elem().Call(args)[0].Int()); code != 0 {
					c.failure = &Failure{symbols[0], (*describe)(code), code}
				}
			}
			return nil
		}))
	}
	return nil
}
