def test_a_module_whose_builder_knows_no_rank_is_moved_where_it_is_wrapped():
    main = """
        import os
        def build():
            return nn.Linear(4, 2), 0.1
        def train(model):
            gpu_id = int(os.environ["LOCAL_RANK"])
            return nn.parallel.DistributedDataParallel(model, device_ids=[gpu_id])
        model, rate = build()
        train(model)
    """
    assert changes(program(main, device=False))[1:] == [
        "+return nn.parallel.DistributedDataParallel(model.to(gpu_id), device_ids=[gpu_id])"
    ]
