;; Asks WASI about a path, 20,000 times for each byte of input, and echoes the byte.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_filestat_get"
    (func $stat (param i32 i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\10\00\00\00\01\00\00\00")
  (data (i32.const 32) "tenants/acme/orders")
  (func (export "_start") (local $left i32)
    (loop $round
      (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
      (if (i32.eqz (i32.load (i32.const 8))) (then (return)))
      (local.set $left (i32.const 20000))
      (loop $again
        ;; Standard input is no directory, so the call itself takes next to no time.
        (drop (call $stat (i32.const 0) (i32.const 0) (i32.const 32) (i32.const 19) (i32.const 64)))
        (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
      (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
      (br $round))))
