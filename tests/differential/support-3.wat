;; What support.wat lacks for modules of WebAssembly 3.0.
(tag $thrown (export "wasmtag") (param i32))
(tag (export "jstag") (param externref))
(func (export "throw") (param i32) (throw $thrown (local.get 0)))

(func $log-any (export "log-anyref") (param anyref)
  (call $mix (i64.extend_i32_u (i32.add (ref.is_null (local.get 0))
                                        (i32.mul (ref.test (ref struct) (local.get 0)) (i32.const 2))))))
(func (export "log-externref") (param externref) (call $log-any (any.convert_extern (local.get 0))))
(func (export "log-funcref") (param funcref) (call $mix (i64.extend_i32_u (ref.is_null (local.get 0)))))
