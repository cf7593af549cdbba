// Driver drives the Go client. tests/client/languages/drivers.py gives the protocol.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	adaptpool "adaptpool/client/go"
)

type options struct {
	Target   string
	Timeout  float64
	RetryFor float64 `json:"retry_for"`
	CA       string  `json:"tls_ca"`
	Cert     string  `json:"tls_cert"`
	Key      string  `json:"tls_key"`
	Empty    bool
}

type command struct {
	Shape      []int
	OutputSize []int `json:"output_size"`
	Items      int
}

type reply struct {
	Code    uint32  `json:"code"`
	Message string  `json:"message"`
	Value   float64 `json:"value"`
	Seconds float64 `json:"seconds"`
}

type driver struct {
	client  *adaptpool.Client
	timeout time.Duration
	empty   bool
	data    []float32
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func (d *driver) ramp(shape []int) adaptpool.Tensor[float32] {
	length := 1
	for _, axis := range shape {
		length *= axis
	}
	if len(d.data) != length {
		d.data = make([]float32, length)
		if d.empty {
			shared, err := adaptpool.Empty[float32](d.client, length)
			if err != nil {
				log.Fatal(err)
			}
			d.data = shared.Data
		}
		for i := range d.data {
			d.data[i] = float32(i % 251)
		}
	}
	return adaptpool.Tensor[float32]{Shape: shape, Data: d.data}
}

func (d *driver) perform(c command) (r reply, err error) {
	ctx := context.Background()
	if d.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.timeout)
		defer cancel()
	}
	if c.Shape == nil {
		info, err := d.client.GetInfo(ctx)
		return reply{Value: float64(info.GetLimits().GetMaxCalls())}, err
	}
	specs := []adaptpool.Spec{{Reduction: adaptpool.Avg, OutputSize: c.OutputSize}}
	request := adaptpool.Request{Input: d.ramp(c.Shape), Specs: specs}
	outcomes := make([]adaptpool.Outcome, 1)
	start := time.Now()
	if c.Items > 0 {
		outcomes, err = d.client.PoolBatch(ctx, slices.Repeat([]adaptpool.Request{request}, c.Items))
	} else {
		outcomes[0].Results, outcomes[0].Err = d.client.Pool(ctx, request)
	}
	r.Seconds = time.Since(start).Seconds()
	for _, outcome := range outcomes {
		if outcome.Err != nil {
			return r, outcome.Err
		}
		for _, value := range outcome.Results[0].Output.(adaptpool.Tensor[float32]).Data {
			r.Value += float64(value)
		}
	}
	return r, err
}

func main() {
	var o options
	if err := json.Unmarshal([]byte(os.Args[1]), &o); err != nil {
		log.Fatal(err)
	}
	var with []adaptpool.Option
	if o.RetryFor > 0 {
		with = append(with, adaptpool.WithRetryFor(seconds(o.RetryFor)))
	}
	if o.CA+o.Cert+o.Key != "" {
		with = append(with, adaptpool.WithTLS(adaptpool.TLSFiles{CA: o.CA, Cert: o.Cert, Key: o.Key}))
	}
	client, err := adaptpool.NewClient(o.Target, with...)
	if err != nil {
		log.Fatal(err)
	}
	d := driver{client: client, timeout: seconds(o.Timeout), empty: o.Empty}
	fmt.Println("ready")
	for commands := json.NewDecoder(os.Stdin); commands.More(); {
		var c command
		if err := commands.Decode(&c); err != nil {
			log.Fatal(err)
		}
		r, err := d.perform(c)
		r.Code, r.Message = uint32(status.Code(err)), status.Convert(err).Message()
		if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
			log.Fatal(err)
		}
	}
}
