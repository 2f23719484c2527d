package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
)

const maxBodyBytes = 16 << 20

// Header values made once, so that an answer allocates none.
var (
	jsonType    = []string{"application/json"}
	statusOK    = []string{"OK"}
	statusStale = []string{"STALE"}
)

func serveHTTP(listener net.Listener, prices *store) error {
	return http.Serve(listener, prices)
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case r.Method == http.MethodGet && strings.HasPrefix(path, "/prices/"):
		s.getPrice(w, path[len("/prices/"):])
	case r.Method == http.MethodPost && path == "/prices":
		s.postPrice(w, r)
	case r.Method == http.MethodPost && path == "/prices/query":
		s.queryPrices(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (s *store) getPrice(w http.ResponseWriter, key string) {
	id, err := strconv.ParseInt(key, 10, 64)
	if err != nil || id < 1 {
		http.Error(w, "productId must be 1 or more", http.StatusBadRequest)
		return
	}
	switch price, found, err := s.reads.send(id, 0, "").wait(); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case !found:
		w.WriteHeader(http.StatusNotFound)
	default:
		writeJSON(w, price)
	}
}

func (s *store) postPrice(w http.ResponseWriter, r *http.Request) {
	var row struct {
		ProductID int64       `json:"productId"`
		Version   int64       `json:"version"`
		Price     json.Number `json:"price"`
	}
	if !readJSON(w, r, &row) {
		return
	}
	if row.ProductID < 1 || row.Version < 1 || row.Price == "" || row.Price[0] == '-' {
		http.Error(w, "productId, version or price is out of range", http.StatusBadRequest)
		return
	}
	_, won, err := s.writes.send(row.ProductID, row.Version, string(row.Price)).wait()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	status := statusStale
	if won {
		status = statusOK
	}
	w.Header()["Carpool-Status"] = status
	w.WriteHeader(http.StatusNoContent)
}

func (s *store) queryPrices(w http.ResponseWriter, r *http.Request) {
	var ids []int64
	if !readJSON(w, r, &ids) {
		return
	}
	pending := make([]*call, len(ids))
	for i, id := range ids {
		pending[i] = s.reads.send(id, 0, "null")
	}
	prices := make([]string, len(ids))
	for i, c := range pending {
		var err error
		if prices[i], _, err = c.wait(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	writeJSON(w, "["+strings.Join(prices, ",")+"]")
}

// readJSON answers the request itself if it returns false.
func readJSON(w http.ResponseWriter, r *http.Request, value any) bool {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err == nil {
		err = json.Unmarshal(body, value)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return err == nil
}

func writeJSON(w http.ResponseWriter, document string) {
	w.Header()["Content-Type"] = jsonType
	io.WriteString(w, document)
}
