;; What guests/rounds.c is to the C guests, for dprint's plugin. A unit formats one file.
;; rewriting.py fills in the comments in capitals. Addresses below 64 are free: they are the far end
;; of the plugin's stack.
(import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))

(;PLUGIN;)

(data $configuration "{\"plugin\":{},\"global\":{}}")
(data $path "input.js")
(data $source (;SOURCE;))

(func $now_ns (result i64)
  (drop (call $clock (i32.const 1) (i64.const 1) (i32.const 32)))
  (i64.load (i32.const 32)))

;; Input and output go through the one byte at 8, which the buffer list at 16 names.
(func $read_number (result i32) (local $number i32) (local $digit i32)
  (loop $next
    (i32.store8 (i32.const 8) (i32.const 0))
    (drop (call $read (i32.const 0) (i32.const 16) (i32.const 1) (i32.const 24)))
    (local.set $digit (i32.sub (i32.load8_u (i32.const 8)) (i32.const 48)))
    (if (i32.lt_u (local.get $digit) (i32.const 10)) (then
      (local.set $number (i32.add (i32.mul (local.get $number) (i32.const 10)) (local.get $digit)))
      (br $next))))
  (local.get $number))

(func $write_byte (param $byte i32)
  (i32.store8 (i32.const 8) (local.get $byte))
  (drop (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 24))))

(func $write_number (param $number i64)
  (if (i64.ge_u (local.get $number) (i64.const 10))
    (then (call $write_number (i64.div_u (local.get $number) (i64.const 10)))))
  (call $write_byte
    (i32.add (i32.const 48) (i32.wrap_i64 (i64.rem_u (local.get $number) (i64.const 10))))))

;; Adds the formatted text to the checksum.
(func $run_unit (param $checksum i64) (result i64) (local $at i32) (local $left i32)
  (memory.init $path (call $clear_shared_bytes (i32.const 8)) (i32.const 0) (i32.const 8))
  (call $set_file_path)
  (memory.init $source (call $clear_shared_bytes (i32.const (;SOURCE SIZE;)))
    (i32.const 0) (i32.const (;SOURCE SIZE;)))
  (if (i32.ne (call $format (i32.const 1)) (i32.const 1)) (then unreachable)) ;; 1 is "changed"
  (local.set $left (call $get_formatted_text))
  (local.set $at (call $get_shared_bytes_ptr))
  (loop $next
    (local.set $checksum
      (i64.add (i64.mul (local.get $checksum) (i64.const 31)) (i64.load8_u (local.get $at))))
    (local.set $at (i32.add (local.get $at) (i32.const 1)))
    (br_if $next (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
  (local.get $checksum))

(func $run_round (param $units i32) (local $checksum i64) (local $ns i64)
  (local.set $ns (call $now_ns))
  (loop $next
    (local.set $checksum (call $run_unit (local.get $checksum)))
    (br_if $next (local.tee $units (i32.sub (local.get $units) (i32.const 1)))))
  (local.set $ns (i64.sub (call $now_ns) (local.get $ns)))
  (call $write_number (local.get $checksum))
  (call $write_byte (i32.const 32))
  (call $write_number (local.get $ns))
  (call $write_byte (i32.const 10)))

(func (export "_start") (local $units i32)
  (i32.store (i32.const 16) (i32.const 8))
  (i32.store (i32.const 20) (i32.const 1))
  (memory.init $configuration (call $clear_shared_bytes (i32.const 25)) (i32.const 0) (i32.const 25))
  (call $register_config (i32.const 1))
  (loop $next
    (if (local.tee $units (call $read_number))
      (then (call $run_round (local.get $units)) (br $next)))))
