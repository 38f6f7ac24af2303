;; The module whose trap `tapvm run --tier interpreted --coredump` saved as core-v1.core.
;; That file is never made again: every later build must list it.
(module $app
  (memory 1)
  (global i64 (i64.const -7))
  (data (i32.const 16) "kept")
  (func $divide (param i32 i32) (result i32) (i32.div_s (local.get 0) (local.get 1)))
  (func $main (export "_start") (drop (call $divide (i32.const 65) (i32.const 0)))))
