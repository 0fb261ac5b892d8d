# For the demo lab: benchgate plan examples/plan.yaml --lab my-lab
name: Dye, shaken and read
steps:
  - id: fill
    device_id: star-sim
    capability_id: liquid_handler.transfer_many
    arguments:
      moves:
        - { source: diluent, source_well: A1, target: assay_plate, target_well: A1, volume: 187.5 }
        - { source: dye, source_well: A1, target: assay_plate, target_well: A1, volume: 12.5 }

  # The block warms up while the robot pipettes.
  - id: warm
    after: []
    device_id: heater-shaker
    capability_id: heater_shaker.set_temperature
    arguments: { temperature_c: 30 }

  - after: [fill, warm]
    device_id: star-sim
    capability_id: liquid_handler.move_plate
    arguments: { labware: assay_plate, to_device: heater-shaker }
  - device_id: heater-shaker
    capability_id: heater_shaker.shake
    arguments: { speed_rpm: 600, duration_s: 10 }
  - device_id: heater-shaker
    capability_id: heater_shaker.switch_off

  - manual: Check assay_plate for bubbles, and put it on the reader's tray.
    move: { container_id: heater-shaker/assay_plate, device_id: plate-reader }
  - device_id: plate-reader
    capability_id: plate_reader.read_absorbance
    arguments: { wavelength_nm: 490 }
