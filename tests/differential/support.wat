;; What the modules of `wasm-opt -ttf` import. Every engine runs this same code, which folds what a
;; guest logs into a hash, and never calls back. The driver adds the globals that a module asks for.
(global $log (export "log") (mut i64) (i64.const 0))

(func $mix (export "log-i64") (param i64)
  (global.set $log (i64.add (i64.mul (global.get $log) (i64.const 1000003))
                            (i64.add (local.get 0) (i64.const 1)))))
(func (export "log-i32") (param i32) (call $mix (i64.extend_i32_u (local.get 0))))
(func (export "log-f32") (param f32) (call $mix (i64.extend_i32_u (i32.reinterpret_f32 (local.get 0)))))
(func (export "log-f64") (param f64) (call $mix (i64.reinterpret_f64 (local.get 0))))
(func (export "log-v128") (param v128)
  (call $mix (i64x2.extract_lane 0 (local.get 0)))
  (call $mix (i64x2.extract_lane 1 (local.get 0))))

(func (export "call-export") (param i32 i32))
(func (export "call-export-catch") (param i32) (result i32) (i32.const 0))
(func (export "call-ref") (param funcref i32))
(func (export "call-ref-catch") (param funcref) (result i32) (ref.is_null (local.get 0)))
(func (export "sleep") (param i32 i32) (result i32) (local.get 1))
(func (export "table-get") (param i32) (result funcref) (ref.null func))
(func (export "table-set") (param i32 funcref))
